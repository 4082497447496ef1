/* The state machine that session.h draws. */
#include <assert.h>

#include "manager/session/internal.h"

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_WAITING] = "waiting", [SESSION_STORING] = "storing", [SESSION_RUNNING] = "running",
    [SESSION_PAUSED] = "paused",   [SESSION_ENDING] = "ending",   [SESSION_ENDED] = "ended",
};

const char *const end_reason_names[END_REASON_COUNT] = {
    [END_DELETED] = "deleted",
    [END_FINISHED] = "finished",
    [END_IDLE] = "idle",
    [END_EXPIRED] = "expired",
    [END_LIFETIME] = "lifetime",
    [END_CPU_QUOTA] = "cpu_quota",
    [END_UNRESPONSIVE] = "unresponsive",
    [END_OUT_OF_MEMORY] = "out_of_memory",
    [END_CONTAINER_REMOVED] = "container_removed",
    [END_CONTAINER_LOST] = "container_lost",
    [END_SANDBOX_FAULT] = "sandbox_fault",
};

static const bool may_follow[SESSION_STATE_COUNT][SESSION_STATE_COUNT] = {
    [SESSION_WAITING] = {[SESSION_STORING] = true, [SESSION_ENDED] = true},
    [SESSION_STORING] = {[SESSION_RUNNING] = true, [SESSION_ENDED] = true},
    [SESSION_RUNNING] = {[SESSION_PAUSED] = true, [SESSION_ENDING] = true},
    [SESSION_PAUSED] = {[SESSION_RUNNING] = true, [SESSION_ENDING] = true},
    [SESSION_ENDING] = {[SESSION_ENDED] = true},
};

void session_become(struct session *session, enum session_state state)
{
    assert(may_follow[session->state][state]);
    if (session->state == SESSION_PAUSED)
        session->clock.paused_before_ms += monotonic_ms() - session->clock.paused_at_ms;
    if (state == SESSION_PAUSED)
        session->clock.paused_at_ms = monotonic_ms();
    session->state = state;
}

bool session_has_begun(const struct session *session)
{
    return session->state != SESSION_WAITING && session->state != SESSION_STORING;
}

bool session_has_ended(const struct session *session)
{
    return session->state == SESSION_ENDING || session->state == SESSION_ENDED;
}

bool session_is_alive(const struct session *session)
{
    return session_has_begun(session) && !session_has_ended(session);
}

bool session_is_paused(const struct session *session)
{
    return session->state == SESSION_PAUSED;
}

bool session_can_idle(const struct session *session)
{
    return session->deadlines.rule == END_WHEN_IDLE && !session_is_paused(session);
}

bool session_is_live(const struct session *session, struct error *err)
{
    return !session_has_ended(session) ||
           error_set(err, ERR_ENDED, "session %s ended because %s; start a new one", session->id,
                     session->ending.message);
}
