#include "manager/api/native/native.h"
#include "manager/session/contexts.h"
#include "manager/session/execution.h"
#include "manager/session/listing.h"
#include "manager/session/survey.h"

enum { DEFAULT_PAGE = 100, LARGEST_PAGE = 1000 };

static json_t *ending_describe(const struct session_info *session)
{
    if (session->state != SESSION_ENDED)
        return json_null();
    return JSON_OBJECT_OF({"at", json_time(session->ended_ms)},
                          {"reason", json_string(end_reason_names[session->end_reason])},
                          {"message", json_string(session->end_message)}, );
}

static json_t *session_describe(const struct session_info *session)
{
    return JSON_OBJECT_OF(
        {"id", json_string(session->id)}, {"policy", json_string(session->policy)},
        {"tenant", json_string(session->tenant)},
        {"state", json_string(session_state_names[session->state])},
        {"created_at", json_time(session->created_ms)},
        {"expires_at", json_time(session->expires_ms)},
        {"idle_expires_at", json_time(session->idle_expires_ms)},
        {"labels", json_incref(session->labels)}, {"limits", limits_describe(session->limits)},
        {"allowed_imports", json_or_null(json_incref(session->allowed_imports))},
        {"datasets", json_incref(session->datasets)},
        {"container", json_string(session->container)}, {"ended", ending_describe(session)}, );
}

static void session_reply(struct http_request *request, int status, const struct session *session,
                          const struct error *err)
{
    if (api_refused(request, err))
        return;
    struct session_info info = session_info(session);
    http_reply_json(request, status, session_describe(&info));
}

static void session_created(struct session *session, const struct error *err, void *arg)
{
    session_reply(arg, 201, session, err);
}

void native_session_create(struct http_request *request)
{
    static const char *const names[] = {"policy", "ttl_s",  "memory_mb", "allowed_imports",
                                        "env",    "labels", NULL};
    json_t *body = http_json(request);
    struct session_options options = {0};
    struct session_opening *opening = NULL;
    int64_t ttl_s = 0;
    struct error err;

    if (fields_known(body, names, &err) && native_session_options(request, &options, &err) &&
        field_number(body, "ttl_s", 1, LARGEST_NUMBER, &ttl_s, &err) &&
        field_json(body, "labels", JSON_OBJECT, &options.labels, &err)) {
        options.tightening.ttl_ms = ttl_s * 1000;
        opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                               session_created, request, &err);
    }
    api_await_opening(request, opening, &err);
}

/* Each "label" parameter is NAME:VALUE. */
static bool labels_read(const struct http_request *request, json_t *labels, struct error *err)
{
    const json_t *given;
    size_t index;

    json_array_foreach(http_query_list(request, "label"), index, given) {
        const char *text = json_string_value(given), *colon = strchr(text, ':');
        if (!colon)
            return error_set(err, ERR_INVALID, "label must be NAME:VALUE, such as user:bob");
        scoped_free char *name = xstrndup(text, (size_t)(colon - text));
        if (!equal(json_get_text(labels, name, colon + 1), colon + 1))
            return error_set(err, ERR_INVALID,
                             "a session must match every label, so give \"%.80s\" only once", name);
        json_object_set_new(labels, name, json_string(colon + 1));
    }
    return true;
}

static bool filter_read(const struct http_request *request, struct session_filter *filter,
                        struct error *err)
{
    const char *state = http_query(request, "state");
    bool all = equal(state, "all"), live = all || !state || equal(state, "live");

    filter->running = live;
    filter->paused = live;
    filter->ended = all || equal(state, "ended");
    filter->tenant = http_query(request, "tenant");
    return live || filter->ended || error_set(err, ERR_INVALID, "state must be live, ended or all");
}

void native_session_list(struct http_request *request)
{
    scoped_json *labels = json_object();
    scoped_arena arena = {0};
    struct session_filter filter = {.labels = labels};
    struct page_request wanted = {.cursor = http_query(request, "cursor"), .limit = DEFAULT_PAGE};
    struct session_page page;
    struct error err;

    if (!filter_read(request, &filter, &err) ||
        !query_number(request, "limit", 1, LARGEST_PAGE, &wanted.limit, &err) ||
        !labels_read(request, labels, &err) ||
        !sessions_list(api_of(request)->sessions, api_caller(request), &filter, &wanted, &page,
                       &arena, &err)) {
        http_reply_error(request, &err);
        return;
    }
    json_t *sessions = json_array();
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(sessions, session_describe(&page.sessions[i]));
    http_reply_json(request, 200,
                    json_pack("{s:o,s:s?}", "sessions", sessions, "next_cursor", page.next_cursor));
}

void native_session_get(struct http_request *request)
{
    const struct session *session = native_session(request);

    if (session)
        session_reply(request, 200, session, NULL);
}

static void session_extended(struct session *session, const struct error *err, void *arg)
{
    session_reply(arg, 200, session, err);
}

void native_session_extend(struct http_request *request)
{
    static const char *const names[] = {"ttl_s", NULL};
    struct session *session = native_session(request);
    int64_t ttl_s = 0;
    struct error err;

    if (session && !(fields_known(http_json(request), names, &err) &&
                     field_required(http_json(request), "ttl_s", &err) &&
                     field_number(http_json(request), "ttl_s", 1, LARGEST_NUMBER, &ttl_s, &err) &&
                     session_extend(session, api_caller(request), ttl_s * 1000, session_extended,
                                    request, &err)))
        http_reply_error(request, &err);
}

void native_session_delete(struct http_request *request)
{
    struct session *session = native_session(request);

    if (session)
        session_end(session, api_caller(request), api_reply_stored, request);
}

void native_session_interrupt(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (!session)
        return;
    if (session_interrupt(session, api_caller(request), &err))
        http_reply_empty(request, 204);
    else
        http_reply_error(request, &err);
}

void native_session_restart(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  context_restart(session, api_caller(request), DEFAULT_CONTEXT,
                                  api_reply_no_content, request, &err),
                  &err);
}

static void packages_found(const struct packages *packages, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:s,s:o}", "python", packages->python, "packages",
                                  json_pairs(packages->versions)));
}

void native_session_packages(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  survey_packages(session, api_caller(request), packages_found, request, &err),
                  &err);
}
