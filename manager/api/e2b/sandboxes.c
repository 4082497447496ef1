/* A sandbox's life: create, connect, info, list, timeout, pause, fork and kill. */
#include "common/units.h"
#include "manager/api/e2b/e2b.h"
#include "manager/http/route.h"
#include "manager/session/listing.h"

static json_t *sandbox_describe(const struct session_info *session)
{
    const char *template = session->policy_alias ? session->policy_alias : session->policy;
    int64_t retention_s = session->pause_limit_ms / 1000;
    enum session_state state = session->state == SESSION_ASLEEP ? SESSION_PAUSED : session->state;
    bool pauses = session->pause_on_expiry || session->sleep_on_expiry;

    return JSON_OBJECT_OF({
        {"sandboxID", json_string(session->id)},
        {"templateID", json_string(template)},
        {"alias", json_string(template)},
        {"clientID", json_string("paddock")},
        {"envdVersion", json_string(ENVD_VERSION)},
        {"domain", json_string(NO_PORTS_DOMAIN)},
        {"state", json_string(session_state_names[state])},
        {"startedAt", json_time(session->created_ms)},
        {"endAt", json_time(session->expires_ms)},
        {"metadata", json_incref(session->labels)},
        {"cpuCount", json_integer(e2b_cpu_count(session->limits))},
        {"memoryMB", json_integer(session->limits->memory / MIB)},
        {"diskSizeMB", json_integer(session->limits->workspace / MIB)},
        {"allowInternetAccess", json_false()},
        {"expiresAt", json_time(state == SESSION_PAUSED ? session->expires_ms : 0)},
        {"pausedRetentionSeconds", retention_s ? json_integer(retention_s) : json_null()},
        {"lifecycle", json_pack("{s:s,s:b}", "onTimeout", pauses ? "pause" : "kill", "autoResume",
                                session->wakes_on_use)},
    });
}

static json_t *connection_describe(struct http_request *request, struct session *session)
{
    struct session_info info = session_info(session);
    json_t *sandbox = sandbox_describe(&info);
    json_t *token = json_string(token_issue(session, api_caller(request)));

    e2b_network_describe(session, sandbox);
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

void e2b_create(struct http_request *request)
{
    struct session_options options = {0};
    struct session_opening *opening = NULL;
    struct error err;

    if (e2b_options_read(request, &options, &err))
        opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                               sandbox_started, request, &err);
    json_decref(options.tightening.network);
    api_await_opening(request, opening, &err);
}

static int64_t default_ttl_ms(const struct session *session)
{
    return MIN(DEFAULT_TIMEOUT_S * INT64_C(1000), session_limits(session)->lifetime_ms);
}

static void copies_made(struct session *const *copies, size_t count, const struct error *err,
                        void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *results = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(results,
                              json_pack("{s:o}", "sandbox", connection_describe(arg, copies[i])));
    http_reply_json(arg, 201, results);
}

void e2b_fork(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    struct fork_options options = {.count = 1, .issues_token = true};
    struct fork *fork = NULL;
    int64_t timeout_s = -1;
    struct error err;

    if (!session)
        return;
    if (field_number(http_json(request), "count", 1, MOST_FORKS, &options.count, &err) &&
        field_number(http_json(request), "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, &err)) {
        options.ttl_ms = timeout_s < 0 ? default_ttl_ms(session) : MAX(timeout_s * 1000, 1);
        fork = fork_start(session, api_caller(request), &options, copies_made, request, &err);
    }
    api_await_fork(request, fork, &err);
}

static bool sandbox_connect(struct http_request *request, struct session *session,
                            struct error *err)
{
    const json_t *body = http_json(request);
    int64_t timeout_s = -1;

    if (json_get_integer(body, "memoryMB", 0) || json_get_integer(body, "cpuCount", 0))
        return error_set(err, ERR_UNSUPPORTED,
                         "a Paddock sandbox keeps the size that it was created with");
    if (session_is_paused(session) && e2b_drops_memory(body, "memory"))
        return error_set(err, ERR_UNSUPPORTED,
                         "a sandbox that was paused with its memory is never rebooted; leave that "
                         "option out, or pause it without its memory first");
    if (!field_number(body, "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, err))
        return false;
    int64_t ttl_ms = timeout_s < 0 ? MIN(default_ttl_ms(session), session_longest_ttl_ms(session))
                                   : timeout_s * 1000;
    return session_keep_for(session, api_caller(request), ttl_ms,
                            e2b_is_paused(session) ? sandbox_started : sandbox_extended, request,
                            err);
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
        session_end(session, api_caller(request), api_reply_stored, request);
}

void e2b_set_timeout(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    int64_t timeout_s = 0;
    struct error err;

    if (!session)
        return;
    if (e2b_is_paused(session))
        error_set(&err, ERR_NOT_FOUND, "the sandbox is paused; connect to it with a timeout");
    else if (field_required(http_json(request), "timeout", &err) &&
             field_number(http_json(request), "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, &err) &&
             session_extend(session, api_caller(request), timeout_s * 1000, api_reply_stored,
                            request, &err))
        return;
    http_reply_error(request, &err);
}

static bool sandbox_pause(struct http_request *request, struct session *session, struct error *err)
{
    if (session_is_asleep(session))
        return error_set(err, ERR_CONFLICT, "the sandbox is paused already");
    if (e2b_drops_memory(http_json(request), "memory"))
        return session_sleep(session, api_caller(request), api_reply_stored, request, err);
    return session_pause(session, api_caller(request), api_reply_stored, request, err);
}

void e2b_pause(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    struct error err;

    if (session && !sandbox_pause(request, session, &err))
        http_reply_error(request, &err);
}

void e2b_set_retention(struct http_request *request)
{
    struct session *session = e2b_sandbox(request);
    int64_t limit_ms;
    struct error err;

    if (session && !(e2b_retention_read(http_json(request), &limit_ms, &err) &&
                     session_limit_pauses(session, api_caller(request), limit_ms, api_reply_stored,
                                          request, &err)))
        http_reply_error(request, &err);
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

/* Only sandboxes that were made from a template, and so through this door, so that a script that
 * kills all it lists ends no analyst's session. */
static bool filter_read(const struct http_request *request, struct session_filter *filter,
                        struct error *err)
{
    const char *states = http_query(request, "state"), *after = http_query(request, "startedAfter");

    filter->running = !states || strstr(states, "running");
    filter->paused = !states || strstr(states, "paused");
    filter->asleep = filter->paused;
    filter->tenant = api_caller(request)->tenant;
    filter->has_policy_alias = true;
    filter->policy_alias = http_query(request, "template");
    return !after || time_parse(after, &filter->created_since_ms) ||
           error_set(err, ERR_INVALID, "startedAfter must be a time such as 2026-01-31T09:00:00Z");
}

void e2b_list(struct http_request *request)
{
    scoped_json *labels = json_object();
    scoped_arena arena = {0};
    struct session_filter filter = {.labels = labels};
    struct page_request wanted = {.oldest_first = equal(http_query(request, "order"), "asc"),
                                  .cursor = http_query(request, "nextToken"),
                                  .limit = DEFAULT_PAGE};
    struct session_page page;
    struct error err;

    if (!filter_read(request, &filter, &err) ||
        !query_number(request, "limit", 1, LARGEST_PAGE, &wanted.limit, &err) ||
        !metadata_read(http_query(request, "metadata"), labels, &err) ||
        !sessions_list(api_of(request)->sessions, api_caller(request), &filter, &wanted, &page,
                       &arena, &err)) {
        http_reply_error(request, &err);
        return;
    }
    json_t *sandboxes = json_array();
    for (size_t i = 0; i < page.count; i++)
        json_array_append_new(sandboxes, sandbox_describe(&page.sessions[i]));
    if (page.next_cursor)
        http_set_header(request, "X-Next-Token", page.next_cursor);
    http_reply_json(request, 200, sandboxes);
}
