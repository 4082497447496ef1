#include "manager/api/native/native.h"
#include "manager/session/contexts.h"
#include "manager/session/execution.h"
#include "manager/session/survey.h"

enum { LONGEST_IDEMPOTENCY_KEY = 255, DEFAULT_PAGE = 100, LARGEST_PAGE = 1000 };

struct session *native_session(struct http_request *request)
{
    return api_session(request, http_parameter(request, "id"));
}

bool native_idempotency_key(const struct http_request *request, const char **key, struct error *err)
{
    *key = http_header(request, "Idempotency-Key");
    return !*key || (**key && strlen(*key) <= LONGEST_IDEMPOTENCY_KEY) ||
           error_set(err, ERR_INVALID, "Idempotency-Key must have 1 to %d characters; a UUID suits",
                     LONGEST_IDEMPOTENCY_KEY);
}

bool native_session_options(struct http_request *request, struct session_options *options,
                            struct error *err)
{
    const json_t *body = http_json(request);
    int64_t memory_mb = 0;
    bool valid = field_string(body, "policy", &options->policy, err) &&
                 field_number(body, "memory_mb", 1, LARGEST_NUMBER, &memory_mb, err) &&
                 field_json(body, "allowed_imports", JSON_ARRAY,
                            &options->tightening.allowed_imports, err) &&
                 field_json(body, "env", JSON_OBJECT, &options->env, err) &&
                 native_idempotency_key(request, &options->idempotency_key, err);

    options->tightening.memory = memory_mb * MIB;
    return valid;
}

static void session_reply(struct http_request *request, int status, const struct session *session,
                          const struct error *err)
{
    if (err)
        http_reply_error(request, err);
    else
        http_reply_json(request, status, session_describe(session));
}

static void session_created(struct session *session, const struct error *err, void *arg)
{
    session_reply(arg, 201, session, err);
}

static void creation_abandoned(void *arg)
{
    session_opening_cancel(arg);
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
    if (opening)
        http_on_abandoned(request, creation_abandoned, opening);
    else
        http_reply_error(request, &err);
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

void native_session_list(struct http_request *request)
{
    const char *state = http_query(request, "state");
    scoped_json *labels = json_object();
    struct session_filter filter = {.live = !state || equal(state, "live") || equal(state, "all"),
                                    .ended = equal(state, "ended") || equal(state, "all"),
                                    .tenant = http_query(request, "tenant"),
                                    .labels = labels,
                                    .cursor = http_query(request, "cursor"),
                                    .limit = DEFAULT_PAGE};
    json_t *page = NULL;
    struct error err;

    if (!filter.live && !filter.ended)
        error_set(&err, ERR_INVALID, "state must be live, ended or all");
    else if (query_number(request, "limit", 1, LARGEST_PAGE, &filter.limit, &err) &&
             labels_read(request, labels, &err))
        page = sessions_list(api_of(request)->sessions, api_caller(request), &filter,
                             session_describe, &err);
    if (page)
        http_reply_json(request, 200, page);
    else
        http_reply_error(request, &err);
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

static void session_deleted(struct session *session, const struct error *err, void *arg)
{
    http_reply_empty(arg, 204);
}

void native_session_delete(struct http_request *request)
{
    struct session *session = native_session(request);

    if (session)
        session_end(session, api_caller(request), session_deleted, request);
}

void native_session_interrupt(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (!session)
        return;
    if (session_interrupt(session, api_caller(request), NULL, &err))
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
                  context_restart(session, api_caller(request), "default", &api_reply_no_content,
                                  request, &err),
                  &err);
}

void native_session_packages(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_await(request,
                  survey_packages(session, api_caller(request), &api_reply_relayed, request, &err),
                  &err);
}
