/* Watching a folder: as a stream, or with a watcher that the client polls. */
#include <ctype.h>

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

static json_t *change_describe(const json_t *change)
{
    scoped_free char *type = xasprintf("EVENT_TYPE_%.20s", json_get_text(change, "type", ""));
    const json_t *entry = json_object_get(change, "entry");

    for (char *letter = type; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return json_pack("{s:s,s:o,s:o*}", "name", json_get_text(change, "name", ""), "type",
                     json_text(type, strlen(type)), "entry", entry ? e2b_entry(entry) : NULL);
}

static void watch_done(json_t *reply, const struct error *err, void *arg)
{
    scoped_free struct watch *watch = arg;

    rpc_end(watch->request, err);
}

static void watch_abandoned(void *arg)
{
    scoped_free struct watch *watch = arg;

    operation_cancel(watch->operation);
}

static void watch_event(json_t *change, void *arg)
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
        watch_done(NULL, &err, watch);
    }
}

void e2b_watch(struct http_request *request)
{
    static const struct call_handler handler = {.event = watch_event, .done = watch_done};
    scoped_json *message = rpc_message(request);
    struct file_request folder;
    struct error err;

    if (!message || !e2b_file_of(request, message, "path", &folder))
        return;
    struct watch *watch = xcalloc(1, sizeof *watch);
    watch->request = request;
    if ((watch->operation = watcher_follow(&folder, options_of(message), &handler, watch, &err)))
        http_on_abandoned(request, watch_abandoned, watch);
    else
        watch_done(NULL, &err, watch);
}

static void watcher_created(json_t *reply, const struct error *err, void *arg)
{
    long long id = json_get_integer(reply, "watcher", 0);
    scoped_json *created = json_pack("{s:o}", "watcherId", json_sprintf("%lld", id));

    api_reply_relayed.done(created, err, arg);
}

void e2b_watcher_create(struct http_request *request)
{
    static const struct call_handler handler = {.done = watcher_created};
    struct file_request folder;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &folder))
        api_await(request,
                  watcher_create(&folder, options_of(http_json(request)), &handler, request, &err),
                  &err);
}

/* 0, which no watcher has, for anything that we did not give out. */
static int64_t watcher_id(const struct http_request *request)
{
    int64_t id;

    return integer_parse(json_get_text(http_json(request), "watcherId", ""), 1, INT64_MAX, &id) ? id
                                                                                                : 0;
}

static void changes_read(json_t *reply, const struct error *err, void *arg)
{
    json_t *events = json_array();
    scoped_json *changes = json_pack("{s:o}", "events", events);
    const json_t *change;
    size_t index;

    json_array_foreach(json_object_get(reply, "events"), index, change)
        json_array_append_new(events, change_describe(change));
    api_reply_relayed.done(changes, err, arg);
}

void e2b_watcher_read(struct http_request *request)
{
    static const struct call_handler handler = {.done = changes_read};
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  watcher_read(session, api_caller(request), watcher_id(request), &handler, request,
                               &err),
                  &err);
}

void e2b_watcher_remove(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  watcher_remove(session, api_caller(request), watcher_id(request),
                                 &rpc_reply_empty, request, &err),
                  &err);
}
