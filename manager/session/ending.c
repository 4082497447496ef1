/* A session's end: recorded at once, and carried out in the next turn of the loop. */
#include "common/log.h"
#include "manager/session/internal.h"

static void last_reading_taken(int64_t cpu_us, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (!err)
        session_charge_cpu(session, cpu_us);
    residence_end(session);
    session_release(session);
}

/* A tenant with a quota is charged to the last moment, which only the engine can vouch for. */
static void residence_leave(struct session *session)
{
    if (session_has_cpu_quota(session) && session_has_link(session, LINK_UP) &&
        !session->sessions->stopping)
        sandbox_measure(session_sandbox(session), last_reading_taken, session_retain(session));
    else
        residence_end(session);
}

void session_tear_down(struct session *session)
{
    struct error ended;

    session_become(session, SESSION_ENDED);
    evtimer_del(session->ending.teardown);
    session_is_live(session, &ended);
    if (pool_removal_would_wait(session->sessions->pool))
        sandbox_halt(session_sandbox(session));
    sandbox_close(session_sandbox(session), &ended);
    residence_leave(session);
    if (session->kind == KIND_PASSING_RUN)
        session_forget(session);
    else
        session_remember_ended(session);
}

static void teardown_due(evutil_socket_t fd, short what, void *arg)
{
    session_tear_down(arg);
}

void session_finish(struct session *session, enum end_reason reason, const char *message,
                    const char *key_id)
{
    if (!session_is_alive(session))
        return;
    /* One that is gone when we start may have gone at any time since it was last charged. */
    if (!session_has_link(session, LINK_RESTORING) || session_time_left_ms(session) <= 0 || key_id)
        session_charge_time(session);
    session_become(session, SESSION_ENDING);
    session->ending =
        (struct ending){.reason = reason,
                        .message = xstrdup(message),
                        .at_ms = session_now_ms(session),
                        .teardown = evtimer_new(session->sessions->base, teardown_due, session)};
    evtimer_del(session->deadlines.timer);
    session_count(session, -1);
    activities_conclude(session);
    session_audit(session, key_id, "session.end", end_reason_names[reason], NULL);
    log_info("session.ended", "session", session->id, "reason", end_reason_names[reason], "message",
             message);
    session_save(session, NULL, NULL);
    event_schedule(session->ending.teardown);
}
