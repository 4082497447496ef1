/* A sandbox's life: create, connect, info, list, timeout, pause and kill. */
#include "common/units.h"
#include "manager/api/e2b/e2b.h"
#include "manager/http/route.h"
#include "manager/session/tokens.h"

/* The SDKs build a port's address from this. It never resolves, and says why. */
#define PORTS_DOMAIN "paddock-exposes-no-ports.invalid"

enum { DEFAULT_PAGE = 100, LARGEST_PAGE = 1000 };

json_int_t e2b_cpu_count(const struct limits *limits)
{
    return (limits->millicpus + 999) / 1000;
}

int64_t e2b_ttl_within_lifetime_ms(const struct session *session, int64_t seconds)
{
    return MIN(seconds * 1000,
               MAX(session_lifetime_left_ms(session) - 1000, 0)); /* time moves on */
}

static json_t *sandbox_describe(const struct session *session)
{
    scoped_json *native = session_describe(session);
    const json_t *notes = session_door_notes(session);
    const struct limits *limits = session_limits(session);
    const char *template = json_get_text(notes, "template", json_get_text(native, "policy", ""));
    json_t *end = json_object_get(native, "expires_at");
    json_int_t retention_s = session_pause_limit_ms(session) / 1000;
    json_t *sandbox =
        json_pack("{s:s,s:s,s:s,s:s,s:s,s:s,s:O,s:O,s:O,s:O}", "sandboxID", session_id(session),
                  "templateID", template, "alias", template, "clientID", "paddock", "envdVersion",
                  ENVD_VERSION, "domain", PORTS_DOMAIN, "state", json_object_get(native, "state"),
                  "startedAt", json_object_get(native, "created_at"), "endAt", end, "metadata",
                  json_object_get(native, "labels"));

    json_object_update_new(
        sandbox,
        json_pack("{s:I,s:I,s:I,s:b,s:O?,s:o?,s:{s:s,s:b}}", "cpuCount", e2b_cpu_count(limits),
                  "memoryMB", (json_int_t)(limits->memory / MIB), "diskSizeMB",
                  (json_int_t)(limits->workspace / MIB), "allowInternetAccess", false, "expiresAt",
                  session_is_paused(session) ? end : NULL, "pausedRetentionSeconds",
                  retention_s ? json_integer(retention_s) : NULL, "lifecycle", "onTimeout",
                  json_get_text(notes, "on_timeout", "kill"), "autoResume",
                  json_get_flag(notes, "auto_resume")));
    return sandbox;
}

static json_t *connection_describe(struct http_request *request, struct session *session)
{
    json_t *sandbox = sandbox_describe(session);
    json_t *token = json_string(token_issue(session, api_caller(request)));

    json_object_set(sandbox, "trafficAccessToken", token);
    json_object_set_new(sandbox, "envdAccessToken", token);
    return sandbox;
}

static void connection_reply(struct http_request *request, int status, struct session *session,
                             const struct error *err)
{
    struct error ended;

    if (err || !session_is_live(session, &ended))
        http_reply_error(request, err ? err : &ended);
    else
        http_reply_json(request, status, connection_describe(request, session));
}

static void sandbox_started(struct session *session, const struct error *err, void *arg)
{
    connection_reply(arg, 201, session, err);
}

static void sandbox_extended(struct session *session, const struct error *err, void *arg)
{
    connection_reply(arg, 200, session, err);
}

static void change_stored(struct session *session, const struct error *err, void *arg)
{
    api_reply_no_content.done(NULL, err, arg);
}

static void creation_abandoned(void *arg)
{
    session_opening_cancel(arg);
}

void e2b_create(struct http_request *request)
{
    struct session_options options = {0};
    struct session_opening *opening = NULL;
    struct error err;

    if (e2b_options_read(request, &options, &err))
        opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                               sandbox_started, request, &err);
    json_decref(options.door_notes);
    if (opening)
        http_on_abandoned(request, creation_abandoned, opening);
    else
        http_reply_error(request, &err);
}

/* It resumes a paused sandbox, and never shortens a running one's time. */
static bool sandbox_connect(struct http_request *request, struct session *session,
                            struct error *err)
{
    const json_t *body = http_json(request);
    bool paused = session_is_paused(session);
    int64_t timeout_s = -1;

    if (json_get_integer(body, "memoryMB", 0) || json_get_integer(body, "cpuCount", 0))
        return error_set(err, ERR_UNSUPPORTED,
                         "a Paddock sandbox keeps the size that it was created with");
    if (!field_number(body, "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, err) ||
        (paused && !e2b_memory_is_kept(body, "memory", err)))
        return false;
    int64_t ttl_ms =
        timeout_s < 0 ? e2b_ttl_within_lifetime_ms(session, DEFAULT_TIMEOUT_S) : timeout_s * 1000;
    if (paused || ttl_ms > session_time_left_ms(session))
        return session_extend(session, api_caller(request), ttl_ms,
                              paused ? sandbox_started : sandbox_extended, request, err);
    sandbox_extended(session, NULL, request);
    return true;
}

void e2b_connect(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    struct error err;

    if (session && !sandbox_connect(request, session, &err))
        http_reply_error(request, &err);
}

void e2b_info(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);

    if (session)
        http_reply_json(request, 200, connection_describe(request, session));
}

void e2b_kill(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);

    if (session)
        session_end(session, api_caller(request), change_stored, request);
}

void e2b_set_timeout(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    int64_t timeout_s = 0;
    struct error err;

    if (!session)
        return;
    if (session_is_paused(session))
        error_set(&err, ERR_NOT_FOUND, "the sandbox is paused; connect to it with a timeout");
    else if (field_required(http_json(request), "timeout", &err) &&
             field_number(http_json(request), "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, &err) &&
             session_extend(session, api_caller(request), timeout_s * 1000, change_stored, request,
                            &err))
        return;
    http_reply_error(request, &err);
}

void e2b_pause(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    struct error err;

    if (session && !(e2b_memory_is_kept(http_json(request), "memory", &err) &&
                     session_pause(session, api_caller(request), change_stored, request, &err)))
        http_reply_error(request, &err);
}

void e2b_set_retention(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    int64_t limit_ms;
    struct error err;

    if (session && !(e2b_retention_read(http_json(request), &limit_ms, &err) &&
                     session_limit_pauses(session, api_caller(request), limit_ms, change_stored,
                                          request, &err)))
        http_reply_error(request, &err);
}

/* Whatever it denies is denied already. */
void e2b_set_network(struct http_request *request)
{
    struct error err;

    if (e2b_sandbox(request))
        change_stored(NULL, e2b_network_check(http_json(request), &err) ? NULL : &err, request);
}

struct search {
    const char *states, *template;
    int64_t started_after_ms;
};

/* Only sandboxes made through this door, so that a script that kills all it lists ends no
 * analyst's session. */
static bool search_accepts(const struct session *session, void *arg)
{
    const struct search *search = arg;
    const char *template = json_get_text(session_door_notes(session), "template", NULL);

    return template && (!search->template || equal(search->template, template)) &&
           session_created_ms(session) >= search->started_after_ms &&
           (!search->states ||
            strstr(search->states, session_is_paused(session) ? "paused" : "running"));
}

/* The SDKs encode each name and value twice inside the parameter. */
static char *decode_twice(const char *text, size_t length)
{
    scoped_free char *once = percent_decode(text, length);

    return once ? percent_decode(once, strlen(once)) : NULL;
}

static bool metadata_read(const char *query, json_t *labels, struct error *err)
{
    while (query && *query) {
        size_t length = strcspn(query, "&"), name_length = strcspn(query, "=&");
        scoped_free char *name = decode_twice(query, name_length);
        scoped_free char *value =
            name_length < length ? decode_twice(query + name_length + 1, length - name_length - 1)
                                 : NULL;
        if (!name || !value)
            return error_set(err, ERR_INVALID, "metadata must be URL-encoded NAME=VALUE pairs");
        json_object_set_new(labels, name, json_string(value));
        query += length + (query[length] == '&');
    }
    return true;
}

void e2b_list(struct http_request *request)
{
    const char *after = http_query(request, "startedAfter");
    scoped_json *labels = json_object(), *page = NULL;
    struct search search = {.states = http_query(request, "state"),
                            .template = http_query(request, "template")};
    struct session_filter filter = {.live = true,
                                    .oldest_first = equal(http_query(request, "order"), "asc"),
                                    .tenant = api_caller(request)->tenant,
                                    .labels = labels,
                                    .accepts = search_accepts,
                                    .arg = &search,
                                    .cursor = http_query(request, "nextToken"),
                                    .limit = DEFAULT_PAGE};
    struct error err;

    if (after && !time_parse(after, &search.started_after_ms))
        error_set(&err, ERR_INVALID, "startedAfter must be a time such as 2026-01-31T09:00:00Z");
    else if (query_number(request, "limit", 1, LARGEST_PAGE, &filter.limit, &err) &&
             metadata_read(http_query(request, "metadata"), labels, &err))
        page = sessions_list(api_of(request)->sessions, api_caller(request), &filter,
                             sandbox_describe, &err);
    if (!page) {
        http_reply_error(request, &err);
        return;
    }
    if (json_get_text(page, "next_cursor", NULL))
        http_set_header(request, "X-Next-Token", json_get_text(page, "next_cursor", ""));
    http_reply_json(request, 200, json_incref(json_object_get(page, "sessions")));
}
