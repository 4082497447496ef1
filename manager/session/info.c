/* A session as its callers see it. */
#include "manager/session/internal.h"

const char *session_id(const struct session *session)
{
    return session->id;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

static int64_t idle_end_ms(const struct session *session)
{
    int64_t idle_for_ms =
        session_is_in_use(session) ? 0 : monotonic_ms() - session->deadlines.active_ms;

    return session_now_ms(session) + session->limits.idle_ms - idle_for_ms;
}

struct session_info session_info(const struct session *session)
{
    struct session_info info = {.id = session->id,
                                .tenant = session->owner.tenant,
                                .policy = session->policy,
                                .container = session->container,
                                .policy_alias = session->policy_alias,
                                .name = session->name,
                                .user = session->user,
                                .state =
                                    session_is_paused(session) ? SESSION_PAUSED : SESSION_RUNNING,
                                .limits = &session->limits,
                                .languages = &session->languages,
                                .labels = session->labels,
                                .datasets = session->datasets,
                                .allowed_imports = session->allowed_imports,
                                .pause_on_expiry = session->deadlines.rule == PAUSE_AT_TTL,
                                .sleep_on_expiry = session_sleeps_when_due(session),
                                .wakes_on_use = session->deadlines.wakes_on_use,
                                .pause_limit_ms = session->deadlines.pause_limit_ms,
                                .created_ms = session_wall_ms(session, session->created_ms),
                                .expires_ms = session_wall_ms(session, session_expiry_ms(session)),
                                .saved_ms = session->storage.saved_ms,
                                .save_problem = session->storage.problem};

    if (session_has_ended(session)) {
        info.state = SESSION_ENDED;
        info.ended_ms = session_wall_ms(session, session->ending.at_ms);
        info.end_reason = session->ending.reason;
        info.end_message = session->ending.message;
        info.saved_ms = 0;
    } else if (session_is_asleep(session)) {
        info.state = SESSION_ASLEEP;
        info.container = "";
    } else if (session_can_idle(session)) {
        info.idle_expires_ms = session_wall_ms(session, idle_end_ms(session));
    }
    return info;
}
