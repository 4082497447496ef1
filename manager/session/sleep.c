/* From a sandbox to none: what is under way is stopped, and the session is saved a last time. */
#include "common/log.h"
#include "manager/session/saving.h"

enum { RETRY_AFTER_MS = 30000 };

struct sleep_waiter {
    session_done_fn *done;
    void *arg;
    TAILQ_ENTRY(sleep_waiter) link;
};

struct sleep {
    struct session *session;
    enum session_state earlier_state;
    char key_id[sizeof((struct caller *)0)->key_id]; /* empty if its time was up */
    TAILQ_HEAD(, sleep_waiter) waiters;
};

/* It keeps its sandbox, for as long as its lifetime allows and another try could help. */
static void sleep_give_up(const struct sleep *sleep, const struct error *err)
{
    struct session *session = sleep->session;
    bool is_hopeless = err->kind == ERR_UNSUPPORTED && !*sleep->key_id;

    if (is_hopeless || session_now_ms(session) >= session_lifetime_end_ms(session)) {
        scoped_free char *message =
            xasprintf("its time was up, and it could not be saved (%s)", err->text);
        session_lose_sandbox(session, is_hopeless ? END_EXPIRED : END_LIFETIME, message);
        return;
    }
    session_become(session, sleep->earlier_state);
    if (session_is_paused(session))
        guest_tell(session, "pause");
    guest_send_terms(session);
    activities_follow_state(session);
    if (session_sleeps_when_due(session) && session_has_link(session, LINK_UP))
        autosave_note_failure(session, err);
    session->residence->next_sleep_ms = monotonic_ms() + RETRY_AFTER_MS;
    timer_start(session->deadlines.timer, 0);
}

static void sleep_complete(struct session *session)
{
    session->storage.has_unsaved_work = false;
    notices_note_save(session, NULL); /* the wake tells what it cost */
    session_fall_asleep(session, NULL);
    session_wake_soon(session);
    log_info("session.asleep", "session", session->id);
}

static void deposit_done(const struct receipt *receipt, const struct error *err, void *arg)
{
    scoped_free struct sleep *sleep = arg;
    struct session *session = sleep->session;
    struct sleep_waiter *waiter, *next;
    struct error failure;

    session->sleep = NULL;
    if (session->state == SESSION_SAVING && !session->sessions->stopping) {
        session_audit(session, *sleep->key_id ? sleep->key_id : NULL, "session.sleep",
                      err ? error_code(err->kind) : "ok",
                      receipt ? json_pack("{s:I}", "bytes", (json_int_t)receipt->facts.size)
                              : NULL);
        if (err)
            sleep_give_up(sleep, err);
        else
            sleep_complete(session);
    }
    if (err) {
        failure = *err;
        error_prefix(&failure, "the session could not be saved");
    }
    TAILQ_FOREACH_REMOVING(waiter, next, &sleep->waiters, link) {
        if (err)
            waiter->done(NULL, &failure, waiter->arg);
        else
            session_await_store(session, waiter->done, waiter->arg);
        free(waiter);
    }
}

static struct sleep *sleep_new(struct session *session, const char *key_id)
{
    struct sleep *sleep = xcalloc(1, sizeof *sleep);
    struct error why;

    *sleep = (struct sleep){.session = session, .earlier_state = session->state};
    copy_text(sleep->key_id, sizeof sleep->key_id, key_id ? key_id : "");
    TAILQ_INIT(&sleep->waiters);
    session_become(session, SESSION_SAVING);
    evtimer_del(session->deadlines.timer);
    guest_send_terms(session);
    if (sleep->earlier_state == SESSION_PAUSED) { /* a stopped kernel cannot be saved */
        guest_tell(session, "resume");
        interrupts_send_deferred(session);
        activities_follow_state(session);
    }
    error_set(&why, ERR_CONFLICT, "the session went to sleep meanwhile; ask again, which wakes it");
    activities_cut_off(session, &why);
    deposit_start(session, session->id, SAVE_LAST, deposit_done, sleep);
    return sleep;
}

void sleep_begin(struct session *session, const char *key_id, session_done_fn *done, void *arg)
{
    if (!session->sleep)
        session->sleep = sleep_new(session, key_id);
    if (!done)
        return;
    struct sleep_waiter *waiter = xcalloc(1, sizeof *waiter);
    *waiter = (struct sleep_waiter){.done = done, .arg = arg};
    TAILQ_INSERT_TAIL(&session->sleep->waiters, waiter, link);
}
