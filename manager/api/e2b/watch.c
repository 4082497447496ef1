/* Watching a folder: as a stream, or with a watcher that the client polls. */
#include "common/units.h"
#include "manager/api/e2b/rpc.h"
#include "manager/session/watchers.h"

#define KEEP_ALIVE "\0\0\0\0\020{\"keepalive\":{}}"

enum { LARGEST_BACKLOG = 4 * 1024 * 1024 };

struct watch {
    struct http_request *request;
    struct operation *operation;
};

static struct watch_options options_of(const json_t *message)
{
    return (struct watch_options){.recursive = json_get_flag(message, "recursive"),
                                  .with_entries = json_get_flag(message, "includeEntry")};
}

static json_t *change_describe(const struct file_change *change)
{
    static const char *const types[] = {[CHANGE_CREATE] = "EVENT_TYPE_CREATE",
                                        [CHANGE_WRITE] = "EVENT_TYPE_WRITE",
                                        [CHANGE_REMOVE] = "EVENT_TYPE_REMOVE",
                                        [CHANGE_RENAME] = "EVENT_TYPE_RENAME",
                                        [CHANGE_CHMOD] = "EVENT_TYPE_CHMOD"};

    return json_pack("{s:s,s:s,s:o*}", "name", change->name, "type", types[change->type], "entry",
                     change->entry ? e2b_entry(change->entry) : NULL);
}

static void watch_done(const struct error *err, void *arg)
{
    scoped_free struct watch *watch = arg;

    rpc_end(watch->request, err);
}

static void watch_abandoned(void *arg)
{
    scoped_free struct watch *watch = arg;

    operation_cancel(watch->operation);
}

static void watch_event(const struct file_change *change, void *arg)
{
    struct watch *watch = arg;
    struct error err;

    if (!http_stream_has_begun(watch->request)) {
        rpc_begin(watch->request, (struct http_stream){.keep_alive = KEEP_ALIVE,
                                                       .keep_alive_size = sizeof KEEP_ALIVE - 1});
        rpc_send(watch->request, json_pack("{s:{}}", "start"));
    } else if (http_stream_backlog(watch->request) < LARGEST_BACKLOG) {
        rpc_send(watch->request, json_pack("{s:o}", "filesystem", change_describe(change)));
    } else {
        error_set(&err, ERR_TOO_LARGE, "%s of changes were left unread; read them sooner",
                  size_text(LARGEST_BACKLOG).text);
        operation_cancel(watch->operation);
        watch_done(&err, watch);
    }
}

void e2b_watch(struct http_request *request)
{
    static const struct watch_handler handler = {watch_event, watch_done};
    scoped_json *message = rpc_message(request);
    struct file_request folder;
    struct error err;

    if (!message || !e2b_file_of(request, message, "path", &folder))
        return;
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->request = request;
    watch->operation = watcher_follow(&folder, options_of(message), &handler, watch, &err);
    if (watch->operation)
        http_on_abandoned(request, watch_abandoned, watch);
    else
        watch_done(&err, watch);
}

static void watcher_created(int64_t id, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:o}", "watcherId", json_sprintf("%lld", (long long)id)));
}

void e2b_watcher_create(struct http_request *request)
{
    struct file_request folder;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &folder))
        api_await(
            request,
            watcher_create(&folder, options_of(http_json(request)), watcher_created, request, &err),
            &err);
}

/* 0, which no watcher has, for anything that we did not give out. */
static int64_t watcher_id(const struct http_request *request)
{
    int64_t id;

    return integer_parse(json_get_text(http_json(request), "watcherId", ""), 1, INT64_MAX, &id) ? id
                                                                                                : 0;
}

static void changes_read(const struct file_changes *changes, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *events = json_array();
    for (size_t i = 0; i < changes->count; i++)
        json_array_append_new(events, change_describe(&changes->items[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "events", events));
}

void e2b_watcher_read(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  watcher_read(session, api_caller(request), watcher_id(request), changes_read,
                               request, &err),
                  &err);
}

void e2b_watcher_remove(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  watcher_remove(session, api_caller(request), watcher_id(request), rpc_reply_empty,
                                 request, &err),
                  &err);
}
