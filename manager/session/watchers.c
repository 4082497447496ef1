#include "manager/session/watchers.h"

#include "manager/session/internal.h"

static struct operation_spec watch_spec(const char *op, struct watch_options options)
{
    return (struct operation_spec){.request = json_pack("{s:s,s:b,s:b}", "op", op, "recursive",
                                                        options.recursive, "entries",
                                                        options.with_entries)};
}

struct operation *watcher_follow(const struct file_request *folder, struct watch_options options,
                                 const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = watch_spec("watch.follow", options);

    spec.quiet_ms = -1;
    return file_operation(folder, spec, handler, arg, err);
}

struct operation *watcher_create(const struct file_request *folder, struct watch_options options,
                                 const struct call_handler *handler, void *arg, struct error *err)
{
    return file_operation(folder, watch_spec("watch.create", options), handler, arg, err);
}

static struct operation_spec watcher_spec(const char *op, int64_t id)
{
    return (struct operation_spec){.request =
                                       json_pack("{s:s,s:I}", "op", op, "watcher", (json_int_t)id)};
}

struct operation *watcher_read(struct session *session, const struct caller *caller, int64_t id,
                               const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = watcher_spec("watch.read", id);

    return operation_start(session, caller, &spec, handler, arg, err);
}

struct operation *watcher_remove(struct session *session, const struct caller *caller, int64_t id,
                                 const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = watcher_spec("watch.remove", id);

    return operation_start(session, caller, &spec, handler, arg, err);
}
