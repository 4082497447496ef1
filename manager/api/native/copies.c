/* Forks and checkpoints. */
#include "manager/api/native/native.h"
#include "manager/session/checkpoints.h"

static void copies_made(struct session *const *copies, size_t count, const struct error *err,
                        void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *sessions = json_array();
    for (size_t i = 0; i < count; i++) {
        struct session_info info = session_info(copies[i]);
        json_array_append_new(sessions, native_session_describe(&info));
    }
    http_reply_json(arg, 201, json_pack("{s:o}", "sessions", sessions));
}

void native_session_fork(struct http_request *request)
{
    static const char *const names[] = {"count", "ttl_s", NULL};
    struct session *session = native_session(request);
    struct fork_options options = {.count = 1};
    struct fork *fork = NULL;
    struct error err;

    if (!session)
        return;
    json_t *body = http_json(request);
    if (fields_known(body, names, &err) &&
        field_number(body, "count", 1, MOST_FORKS, &options.count, &err) &&
        native_seconds_read(body, "ttl_s", &options.ttl_ms, &err))
        fork = fork_start(session, api_caller(request), &options, copies_made, request, &err);
    api_await_fork(request, fork, &err);
}

static json_t *checkpoint_describe(const struct checkpoint_info *checkpoint)
{
    return JSON_OBJECT_OF({
        {"id", json_string(checkpoint->id)},
        {"name", json_or_null(json_string(checkpoint->name))},
        {"session", json_string(checkpoint->session)},
        {"tenant", json_string(checkpoint->tenant)},
        {"user", json_or_null(json_string(checkpoint->user))},
        {"policy", json_string(checkpoint->policy)},
        {"size_bytes", json_integer(checkpoint->size)},
        {"created_at", json_time(checkpoint->created_ms)},
        {"expires_at", json_time(checkpoint->expires_ms)},
    });
}

static void checkpoint_made(const struct checkpoint_info *checkpoint, const struct error *err,
                            void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 201, checkpoint_describe(checkpoint));
}

void native_checkpoint_create(struct http_request *request)
{
    static const char *const names[] = {"name", NULL};
    struct session *session = native_session(request);
    const char *name = NULL;
    struct error err;

    if (session &&
        !(fields_known(http_json(request), names, &err) &&
          field_string(http_json(request), "name", &name, &err) &&
          checkpoint_create(session, api_caller(request), name, checkpoint_made, request, &err)))
        http_reply_error(request, &err);
}

void native_checkpoint_list(struct http_request *request)
{
    scoped_arena arena = {0};
    struct checkpoint_filter filter = {.tenant = http_query(request, "tenant"),
                                       .session = http_query(request, "session"),
                                       .user = http_query(request, "user"),
                                       .name = http_query(request, "name")};
    struct page_request wanted;
    struct checkpoint_page page;
    struct error err;

    if (!native_page_read(request, &wanted, &err) ||
        !checkpoints_list(api_of(request)->sessions, api_caller(request), &filter, &wanted, &page,
                          &arena, &err)) {
        http_reply_error(request, &err);
        return;
    }
    json_t *checkpoints = json_array();
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(checkpoints, checkpoint_describe(&page.checkpoints[i]));
    http_reply_json(
        request, 200,
        json_pack("{s:o,s:s?}", "checkpoints", checkpoints, "next_cursor", page.next_cursor));
}

void native_checkpoint_get(struct http_request *request)
{
    struct checkpoint_info checkpoint;
    struct error err;

    if (checkpoint_find(api_of(request)->sessions, api_caller(request),
                        http_parameter(request, "checkpoint"), &checkpoint, &err))
        http_reply_json(request, 200, checkpoint_describe(&checkpoint));
    else
        http_reply_error(request, &err);
}

void native_checkpoint_delete(struct http_request *request)
{
    struct error err;

    if (!checkpoint_delete(api_of(request)->sessions, api_caller(request),
                           http_parameter(request, "checkpoint"), api_reply_no_content, request,
                           &err))
        http_reply_error(request, &err);
}
