#include "manager/session/watchers.h"

#include "manager/session/operation_spec.h"

static json_t *watch_request(const char *op, struct watch_options options)
{
    return json_pack("{s:s,s:b,s:b}", "op", op, "recursive", options.recursive, "entries",
                     options.with_entries);
}

static void change_deliver(const struct receiver *to, const json_t *event)
{
    scoped_arena arena = {0};
    struct file_change change = reply_file_change(event, &arena);

    to->watch->changed(&change, to->arg);
}

static void end_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    to->watch->done(err, to->arg);
}

struct operation *watcher_follow(const struct file_request *folder, struct watch_options options,
                                 const struct watch_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = watch_request("watch.follow", options),
                                  .quiet_ms = -1,
                                  .to = {.watch = handler, .arg = arg},
                                  .event = change_deliver,
                                  .deliver = end_deliver};

    return file_operation(folder, spec, err);
}

static void id_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    to->watcher(reply_watcher_id(answer->reply), err, to->arg);
}

struct operation *watcher_create(const struct file_request *folder, struct watch_options options,
                                 watcher_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = watch_request("watch.create", options),
                                  .to = {.watcher = done, .arg = arg},
                                  .deliver = id_deliver};

    return file_operation(folder, spec, err);
}

static json_t *watcher_request(const char *op, int64_t id)
{
    return json_pack("{s:s,s:I}", "op", op, "watcher", (json_int_t)id);
}

static void changes_deliver(const struct receiver *to, struct answer *answer,
                            const struct error *err)
{
    struct file_changes changes = reply_file_changes(answer->events, &answer->arena);

    to->changes(err ? NULL : &changes, err, to->arg);
}

struct operation *watcher_read(struct session *session, const struct caller *caller, int64_t id,
                               file_changes_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = watcher_request("watch.read", id),
                                  .to = {.changes = done, .arg = arg},
                                  .deliver = changes_deliver};

    return operation_start(session, caller, &spec, err);
}

struct operation *watcher_remove(struct session *session, const struct caller *caller, int64_t id,
                                 operation_done_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request = watcher_request("watch.remove", id),
                                  .to = {.done = done, .arg = arg}};

    return operation_start(session, caller, &spec, err);
}
