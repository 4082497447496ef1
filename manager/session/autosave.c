/* Saves a durable session once it has been still for a moment, and now and then if it never is. */
#include "common/log.h"
#include "manager/session/saving.h"

enum { STILL_MS = 1000, LONGEST_DELAY_MS = 30000 };

static bool is_saved_automatically(const struct session *session)
{
    return session_is_durable(session) && session->residence && !session_has_ended(session) &&
           !session->sessions->stopping;
}

static int64_t delay_left_ms(const struct autosave *autosave)
{
    return MAX(autosave->changed_ms + LONGEST_DELAY_MS - monotonic_ms(), 0);
}

void autosave_note_failure(struct session *session, const struct error *err)
{
    scoped_free char *problem = xasprintf(
        "This session's latest changes could not be saved, and would be lost with its sandbox: %s.",
        err->text);

    if (!notices_note_save(session, problem))
        return;
    session_audit(session, NULL, "session.save", error_code(err->kind),
                  json_pack("{s:s}", "message", err->text));
    log_error("session.save_failed", "session", session->id, "problem", err->text);
}

static void deposit_done(const struct receipt *receipt, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (!is_saved_automatically(session))
        return;
    struct autosave *autosave = &session->residence->autosave;
    bool is_hindered = session->state != SESSION_RUNNING || !session_has_link(session, LINK_UP);
    bool has_changed = autosave->changed_ms != 0;

    autosave->under_way--;
    if (err && !is_hindered)
        autosave_note_failure(session, err);
    if (!has_changed && (err || receipt->report.has_processes))
        autosave->changed_ms = monotonic_ms();
    if (autosave->changed_ms)
        timer_start(autosave->timer, has_changed || is_hindered ? STILL_MS : LONGEST_DELAY_MS);
    if (receipt) {
        session->storage.has_unsaved_work = autosave->changed_ms || autosave->under_way > 0 ||
                                            receipt->report.problem ||
                                            session->cells.sent_count > 0;
        session_save(session, NULL, NULL);
    }
}

static bool can_save_now(const struct session *session)
{
    return session->state == SESSION_RUNNING && session_has_link(session, LINK_UP);
}

static void autosave_begin(struct session *session)
{
    session->residence->autosave.changed_ms = 0;
    session->residence->autosave.under_way++;
    evtimer_del(session->residence->autosave.timer);
    deposit_start(session, session->id, SAVE_AUTOMATIC, deposit_done, session);
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct session *session = arg;
    struct autosave *autosave = &session->residence->autosave;

    if (autosave->under_way > 0 || !is_saved_automatically(session))
        return;
    if (!can_save_now(session) || (session->cells.sent_count > 0 && delay_left_ms(autosave) > 0)) {
        timer_start(autosave->timer, STILL_MS);
        return;
    }
    autosave_begin(session);
}

static void change_recorded(struct session *session, const struct error *err, void *arg)
{
}

void autosave_expect_change(struct session *session)
{
    if (!is_saved_automatically(session) || session->storage.has_unsaved_work)
        return;
    session->storage.has_unsaved_work = true;
    session_save(session, change_recorded, NULL); /* with a callback, the store does not dally */
}

void autosave_note_change(struct session *session)
{
    if (!is_saved_automatically(session))
        return;
    struct autosave *autosave = &session->residence->autosave;

    autosave_expect_change(session);
    if (!autosave->changed_ms)
        autosave->changed_ms = monotonic_ms();
    if (!autosave->timer)
        autosave->timer = evtimer_new(session->sessions->base, timer_fired, session);
    timer_start(autosave->timer, MIN(STILL_MS, delay_left_ms(autosave)));
}

void autosave_hurry(struct session *session)
{
    if (is_saved_automatically(session) && can_save_now(session) &&
        session->residence->autosave.changed_ms)
        autosave_begin(session);
}
