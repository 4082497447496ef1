#include "manager/api/native/native.h"
#include "manager/session/connections.h"
#include "manager/session/survey.h"

static void session_reply(struct http_request *request, int status, const struct session *session,
                          const struct error *err)
{
    if (api_refused(request, err))
        return;
    struct session_info info = session_info(session);
    scoped_reach reach = session_reach(session);
    json_t *description = native_session_describe(&info);

    /* Not in lists, where every session would repeat its policy's hosts. */
    json_object_set_new(description, "network", reach_describe(&reach));
    http_reply_json(request, status, description);
}

static void session_created(struct session *session, const struct error *err, void *arg)
{
    session_reply(arg, 201, session, err);
}

static void session_shown(struct session *session, const struct error *err, void *arg)
{
    session_reply(arg, 200, session, err);
}

static bool options_read(struct http_request *request, struct session_options *options,
                         struct error *err)
{
    static const char *const names[] = {
        "policy", "ttl_s",      "memory_mb",   "allowed_imports", "env",        "labels",  "name",
        "user",   "auto_pause", "auto_resume", "pause_limit_s",   "checkpoint", "network", NULL};
    json_t *body = http_json(request);

    options->states_pause = json_is_boolean(json_object_get(body, "auto_pause"));
    options->states_wake = json_is_boolean(json_object_get(body, "auto_resume"));
    return fields_known(body, names, err) && native_session_options(request, options, err) &&
           native_seconds_read(body, "ttl_s", &options->tightening.ttl_ms, err) &&
           field_json(body, "labels", JSON_OBJECT, &options->labels, err) &&
           field_string(body, "name", &options->name, err) &&
           field_string(body, "checkpoint", &options->checkpoint, err) &&
           field_boolean(body, "auto_pause", &options->pause_on_expiry, err) &&
           field_boolean(body, "auto_resume", &options->wakes_on_use, err) &&
           native_seconds_read(body, "pause_limit_s", &options->pause_limit_ms, err);
}

void native_session_create(struct http_request *request)
{
    struct sessions *sessions = api_of(request)->sessions;
    struct session_options options = {0};
    struct session_opening *opening = NULL;
    struct error err;

    if (options_read(request, &options, &err)) {
        bool exists = session_find_named(sessions, api_caller(request), &options) != NULL;
        opening = session_open(sessions, api_caller(request), &options,
                               exists ? session_shown : session_created, request, &err);
    }
    api_await_opening(request, opening, &err);
}

void native_session_get(struct http_request *request)
{
    const struct session *session = native_session(request);

    if (session)
        session_reply(request, 200, session, NULL);
}

static bool ttl_read(struct http_request *request, int64_t *ttl_ms, struct error *err)
{
    static const char *const names[] = {"ttl_s", NULL};

    return fields_known(http_json(request), names, err) &&
           native_seconds_read(http_json(request), "ttl_s", ttl_ms, err);
}

void native_session_extend(struct http_request *request)
{
    struct session *session = native_session(request);
    int64_t ttl_ms = 0;
    struct error err;

    if (session &&
        !(ttl_read(request, &ttl_ms, &err) && field_required(http_json(request), "ttl_s", &err) &&
          session_extend(session, api_caller(request), ttl_ms, session_shown, request, &err)))
        http_reply_error(request, &err);
}

void native_session_pause(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session && !session_pause(session, api_caller(request), session_shown, request, &err))
        http_reply_error(request, &err);
}

void native_session_sleep(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session && !session_sleep(session, api_caller(request), session_shown, request, &err))
        http_reply_error(request, &err);
}

static bool resume_start(struct http_request *request, struct session *session, struct error *err)
{
    int64_t ttl_ms = 0;

    if (!ttl_read(request, &ttl_ms, err))
        return false;
    if (ttl_ms)
        return session_keep_for(session, api_caller(request), ttl_ms, session_shown, request, err);
    return session_resume(session, api_caller(request), session_shown, request, err);
}

void native_session_resume(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session && !resume_start(request, session, &err))
        http_reply_error(request, &err);
}

void native_session_delete(struct http_request *request)
{
    struct session *session = native_session(request);

    if (session)
        session_end(session, api_caller(request), api_reply_stored, request);
}

static void packages_found(const struct packages *packages, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:s,s:o,s:o}", "python", packages->python, "packages",
                                  json_pairs(packages->versions), "dependencies",
                                  json_strings(packages->dependencies)));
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
