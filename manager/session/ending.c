/* A session's end, which is recorded at once and carried out in the next turn of the loop; and the
 * end of a sandbox whose session goes on without it. */
#include "common/log.h"
#include "manager/session/internal.h"

struct erasure {
    struct session *session;
    session_done_fn *done;
    void *arg;
};

static void erased(void *arg)
{
    scoped_free struct erasure *erasure = arg;

    if (erasure->done)
        erasure->done(erasure->session, NULL, erasure->arg);
    session_release(erasure->session);
}

/* The record goes first: a save that no record wants is swept away at the next start. */
static void end_recorded(struct session *session, const struct error *err, void *arg)
{
    struct checkpoint_address address = session_save_address(session);

    if (session->sessions->stopping) {
        checkpoint_remove(session->sessions->vault, &address, NULL, NULL);
        erased(arg);
    } else {
        checkpoint_remove(session->sessions->vault, &address, erased, arg);
    }
}

void session_await_erasure(struct session *session, session_done_fn *done, void *arg)
{
    if (!session_may_have_save(session)) {
        session_await_store(session, done, arg);
        return;
    }
    struct erasure *erasure = xcalloc(1, sizeof *erasure);
    *erasure = (struct erasure){.session = session_retain(session), .done = done, .arg = arg};
    session_await_store(session, end_recorded, erasure);
}

void session_tear_down(struct session *session)
{
    struct error ended;

    session_become(session, SESSION_ENDED);
    evtimer_del(session->ending.teardown);
    session_is_live(session, &ended);
    if (session->residence)
        residence_end(session, &ended);
    if (session->kind == KIND_PASSING_RUN)
        session_forget(session);
    else
        session_remember_ended(session);
}

static void teardown_due(evutil_socket_t fd, short what, void *arg)
{
    session_tear_down(arg);
}

static void session_stop_counting(struct session *session, bool is_on_request)
{
    /* One that is gone when we start may have gone at any time since it was last charged. */
    if (!session_has_link(session, LINK_RESTORING) || session_time_left_ms(session) <= 0 ||
        is_on_request)
        session_charge_time(session);
    if (session->deadlines.timer)
        event_free(session->deadlines.timer);
    session->deadlines.timer = NULL;
    session_hold_quota(session, false);
}

void session_finish(struct session *session, enum end_reason reason, const char *message,
                    const char *key_id)
{
    struct error ended;

    if (!session_is_alive(session))
        return;
    session->deadlines.expires_ms = session_expiry_ms(session);
    session_stop_counting(session, key_id != NULL);
    session_become(session, SESSION_ENDING);
    session->ending =
        (struct ending){.reason = reason,
                        .message = xstrdup(message),
                        .at_ms = session_now_ms(session),
                        .teardown = evtimer_new(session->sessions->base, teardown_due, session)};
    json_decref(session->news); /* it names what was in the session */
    session->news = NULL;
    session_is_live(session, &ended);
    application_withdraw(session);
    activities_cut_off(session, &ended);
    session_audit(session, key_id, "session.end", end_reason_names[reason], NULL);
    log_info("session.ended", "session", session->id, "reason", end_reason_names[reason], "message",
             message);
    session_save(session, NULL, NULL);
    session_await_erasure(session, NULL, NULL);
    event_schedule(session->ending.teardown);
}

void session_fall_asleep(struct session *session, const struct error *why)
{
    int64_t idle_ms = monotonic_ms() - session->deadlines.active_ms;

    session_stop_counting(session, false);
    session_become(session, SESSION_ASLEEP);
    session->storage.used_ms = session_now_ms(session) - idle_ms;
    session->cells.ran_count = 0; /* the save says which cells have run */
    json_object_clear(session->deferred_interrupts);
    session_save(session, NULL, NULL);
    if (why)
        activities_cut_off(session, why);
    if (session->residence)
        residence_end(session, why);
}

void session_lose_sandbox(struct session *session, enum end_reason reason, const char *message)
{
    struct error why;

    if (!session_is_durable(session) || !session_is_alive(session)) {
        session_finish(session, reason, message, NULL);
        return;
    }
    if (session->storage.has_unsaved_work && !session->storage.loss)
        session->storage.loss = xstrdup(message);
    session->ending.reason = reason;
    session_audit(session, NULL, "session.evict", end_reason_names[reason], NULL);
    log_info("session.evicted", "session", session->id, "reason", end_reason_names[reason],
             "message", message);
    error_set(
        &why, ERR_UNAVAILABLE,
        "the session lost its sandbox because %s; the next request wakes it as it was last saved",
        message);
    session_fall_asleep(session, &why);
}
