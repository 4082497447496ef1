/* The state machine that session.h draws. */
#include <assert.h>

#include "manager/session/internal.h"

const char *const session_state_names[SESSION_STATE_COUNT] = {
    [SESSION_WAITING] = "waiting", [SESSION_LOADING] = "loading", [SESSION_STORING] = "storing",
    [SESSION_RUNNING] = "running", [SESSION_PAUSED] = "paused",   [SESSION_SAVING] = "saving",
    [SESSION_ASLEEP] = "asleep",   [SESSION_ENDING] = "ending",   [SESSION_ENDED] = "ended",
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

#define TO(state) (1U << SESSION_##state)
#define ARRIVAL_FAILED (TO(ASLEEP) | TO(ENDED))

static const unsigned may_follow[SESSION_STATE_COUNT] = {
    [SESSION_WAITING] = TO(LOADING) | ARRIVAL_FAILED | TO(ENDING),
    [SESSION_LOADING] = TO(STORING) | ARRIVAL_FAILED | TO(ENDING),
    [SESSION_STORING] = TO(RUNNING) | ARRIVAL_FAILED | TO(ENDING),
    [SESSION_RUNNING] = TO(PAUSED) | TO(SAVING) | TO(ASLEEP) | TO(ENDING),
    [SESSION_PAUSED] = TO(RUNNING) | TO(SAVING) | TO(ASLEEP) | TO(ENDING),
    [SESSION_SAVING] = TO(RUNNING) | TO(PAUSED) | TO(ASLEEP) | TO(ENDING),
    [SESSION_ASLEEP] = TO(WAITING) | TO(ENDING),
    [SESSION_ENDING] = TO(ENDED),
};

void session_become(struct session *session, enum session_state state)
{
    assert(may_follow[session->state] & 1U << state);
    if (session->state == SESSION_PAUSED)
        session->clock.paused_before_ms += monotonic_ms() - session->clock.paused_at_ms;
    if (state == SESSION_PAUSED)
        session->clock.paused_at_ms = monotonic_ms();
    session->state = state;
    session->has_begun |= !session_is_arriving(session);
}

bool session_has_begun(const struct session *session)
{
    return session->has_begun;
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

bool session_is_arriving(const struct session *session)
{
    return session->state == SESSION_WAITING || session->state == SESSION_LOADING ||
           session->state == SESSION_STORING;
}

bool session_is_settled(const struct session *session)
{
    return session->state == SESSION_RUNNING || session->state == SESSION_PAUSED;
}

bool session_is_asleep(const struct session *session)
{
    return session->state == SESSION_ASLEEP || (session->has_begun && session_is_arriving(session));
}

bool session_is_durable(const struct session *session)
{
    return session->name && session->storage.keep_ms > 0;
}

bool session_sleeps_when_due(const struct session *session)
{
    return session_is_durable(session) || session->deadlines.rule == SLEEP_AT_TTL;
}

bool session_may_have_save(const struct session *session)
{
    return session_is_durable(session) || session->storage.saved_ms || session->storage.was_written;
}

struct checkpoint_address session_save_address(const struct session *session)
{
    return (struct checkpoint_address){.tenant = session->owner.tenant,
                                       .lineage = session->id,
                                       .name = session->id,
                                       .user = session->user};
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
