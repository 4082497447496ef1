/* What a live session does when its sandbox is lost from sight, comes back, or ends. */
#include "common/log.h"
#include "manager/session/cell_queue.h"
#include "manager/session/saving.h"

enum { STATUS_TIMEOUT_MS = 30000 };

/* The guest may have missed anything that it was told while we were apart. */
static void link_restore(struct session *session, const struct guest_status *status)
{
    session->deadlines.active_ms = monotonic_ms() - MIN(status->idle_ms, session->limits.idle_ms);
    residence_set_link(session, LINK_UP);
    guest_send_terms(session);
    guest_tell(session, session_is_paused(session) ? "pause" : "resume");
    cell_queue_adopt(session, &status->contexts);
    interrupts_send_deferred(session);
    if (session_is_settled(session))
        deadlines_arm(session);
    if (session->storage.has_unsaved_work)
        autosave_note_change(session);
    log_info("session.reattached", "session", session->id);
}

static void status_received(json_t *reply, const struct error *err, void *arg)
{
    struct session *session = arg;
    scoped_arena arena = {0};
    struct guest_status status = reply_status(reply, &arena);

    if (session_has_ended(session) || !session->residence ||
        !sandbox_is_attached(session_sandbox(session)))
        return;
    if (err)
        sandbox_condemn(session_sandbox(session), "it did not report its state");
    else if (status.has_lease || session->env || session->has_no_env)
        link_restore(session, &status);
    else /* All else could be sent again, but `env` is never stored. */
        session_lose_sandbox(session, END_CONTAINER_LOST, "its sandbox lost the session's terms");
}

static void sandbox_came_back(void *arg)
{
    static const struct call_handler handler = {.done = status_received};
    struct session *session = arg;
    struct error err;

    call_set_timeout(sandbox_call(session_sandbox(session), json_pack("{s:s}", "op", "status"),
                                  &handler, session, &err),
                     STATUS_TIMEOUT_MS);
}

static void sandbox_went_away(void *arg)
{
    struct session *session = arg;
    struct error err;

    if (session_has_link(session, LINK_UP))
        residence_set_link(session, LINK_DOWN);
    error_set(&err, ERR_UNAVAILABLE,
              "the daemon lost its connection to this session's sandbox, and keeps trying; a cell "
              "that had begun runs on, so fetch it by its id or retry with the same "
              "Idempotency-Key");
    cell_queue_fail(session, &err);
}

static void sandbox_ended(enum sandbox_fate fate, const struct error *why, void *arg)
{
    static const enum end_reason reasons[] = {
        [SANDBOX_FAILED_TO_START] = END_CONTAINER_LOST, [SANDBOX_KILLED] = END_CONTAINER_REMOVED,
        [SANDBOX_OUT_OF_MEMORY] = END_OUT_OF_MEMORY,    [SANDBOX_EXPIRED] = END_EXPIRED,
        [SANDBOX_VANISHED] = END_CONTAINER_LOST,        [SANDBOX_MISBEHAVED] = END_SANDBOX_FAULT,
    };
    struct session *session = arg;

    if (fate == SANDBOX_EXPIRED && session_can_idle(session) && !session_sleeps_when_due(session) &&
        session_time_left_ms(session) > 0)
        session_end_idle(session);
    else
        session_lose_sandbox(session, reasons[fate], why->text);
}

const struct sandbox_handler session_link_handler = {
    .attached = sandbox_came_back, .detached = sandbox_went_away, .ended = sandbox_ended};
