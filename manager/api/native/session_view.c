/* A session, as this door shows it. */
#include "manager/api/native/native.h"

static json_t *ending_describe(const struct session_info *session)
{
    if (session->state != SESSION_ENDED)
        return json_null();
    return JSON_OBJECT_OF({
        {"at", json_time(session->ended_ms)},
        {"reason", json_string(end_reason_names[session->end_reason])},
        {"message", json_string(session->end_message)},
    });
}

json_t *native_session_describe(const struct session_info *session)
{
    int64_t pause_limit_s = session->pause_limit_ms / 1000;

    return JSON_OBJECT_OF({
        {"id", json_string(session->id)},
        {"name", json_or_null(json_string(session->name))},
        {"user", json_or_null(json_string(session->user))},
        {"policy", json_string(session->policy)},
        {"tenant", json_string(session->tenant)},
        {"state", json_string(session_state_names[session->state])},
        {"created_at", json_time(session->created_ms)},
        {"expires_at", json_time(session->expires_ms)},
        {"idle_expires_at", json_time(session->idle_expires_ms)},
        {"saved_at", json_time(session->saved_ms)},
        {"save_problem",
         session->save_problem ? json_span(span_of_text(session->save_problem)) : json_null()},
        {"auto_pause", json_boolean(session->pause_on_expiry)},
        {"auto_resume", json_boolean(session->wakes_on_use)},
        {"pause_limit_s", pause_limit_s ? json_integer(pause_limit_s) : json_null()},
        {"labels", json_incref(session->labels)},
        {"limits", limits_describe(session->limits)},
        {"languages", languages_describe(session->languages)},
        {"allowed_imports", json_or_null(json_incref(session->allowed_imports))},
        {"datasets", json_incref(session->datasets)},
        {"container", json_string(session->container)},
        {"ended", ending_describe(session)},
    });
}
