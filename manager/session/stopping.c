/* The daemon's stop, which sessions outlive. */
#include "manager/network/preview_server.h"
#include "manager/session/arrival.h"
#include "manager/session/cell_queue.h"
#include "manager/session/quota_wait.h"

enum { LAST_SAVES_WAIT_MS = 20000, LAST_SAVES_POLL_MS = 10 };

struct last_saves {
    struct sessions *sessions;
    struct event *poll;
    int64_t give_up_ms;
    void (*done)(void *arg);
    void *arg;
};

static void last_saves_poll(evutil_socket_t fd, short what, void *arg)
{
    struct last_saves *saves = arg;
    bool is_first = !saves->give_up_ms, is_waiting = false;

    if (is_first)
        saves->give_up_ms = monotonic_ms() + LAST_SAVES_WAIT_MS;
    for (struct session *session = saves->sessions->table; session; session = session->hh.next) {
        if (is_first)
            autosave_hurry(session);
        is_waiting |= !TAILQ_EMPTY(&session->saves) && session->cells.sent_count == 0;
    }
    if (is_waiting && monotonic_ms() < saves->give_up_ms) {
        timer_start(saves->poll, LAST_SAVES_POLL_MS);
        return;
    }
    saves->done(saves->arg);
    event_free(saves->poll);
    free(saves);
}

void sessions_save_changes(struct sessions *sessions, void (*done)(void *arg), void *arg)
{
    struct last_saves *saves = xcalloc(1, sizeof *saves);

    *saves = (struct last_saves){.sessions = sessions, .done = done, .arg = arg};
    saves->poll = evtimer_new(sessions->base, last_saves_poll, saves);
    event_schedule(saves->poll);
}

static void session_stop_waiting(struct session *session, const struct error *why)
{
    if (session_is_arriving(session)) {
        arrival_fail(session, why);
        return;
    }
    if (session_has_link(session, LINK_UP) && session_is_alive(session))
        residence_set_link(session, LINK_DOWN);
    cell_queue_fail(session, why); /* first, since a running cell is not over */
    activities_cut_off(session, why);
}

/* A refusal may take other sessions with it, so this goes by a list of its own. */
static void sessions_stop_waiting(struct sessions *sessions, const struct error *why)
{
    size_t count = 0;
    scoped_free struct session **all =
        xcalloc(HASH_COUNT(sessions->table), sizeof(struct session *));

    for (struct session *session = sessions->table; session; session = session->hh.next)
        all[count++] = session_retain(session);
    for (size_t i = 0; i < count; i++) {
        session_stop_waiting(all[i], why);
        session_release(all[i]);
    }
}

static void session_let_go(struct session *session, const struct error *why)
{
    if (session->kind == KIND_PASSING_RUN)
        session_finish(session, END_DELETED, "the daemon stopped", NULL);
    if (session->state == SESSION_ENDING) {
        session_tear_down(session);
    } else if (session_is_alive(session) && session->residence) {
        evtimer_del(session->deadlines.timer);
        connections_end(session);
        sandbox_close(session_sandbox(session), why);
        if (!session_has_link(session, LINK_RESTORING))
            session_charge_time(session);
        session_save(session, NULL, NULL);
    }
}

void sessions_stop(struct sessions *sessions)
{
    struct session *session, *next;
    struct error why;

    sessions->stopping = true;
    sessions->restored = NULL;
    evtimer_del(sessions->upkeep);
    evtimer_del(sessions->restore_deadline);
    error_set(
        &why, ERR_UNAVAILABLE,
        "the daemon is restarting; sessions and running cells are kept, so try again shortly");
    preview_server_free(sessions->previews);
    sessions->previews = NULL;
    quota_waits_refuse(sessions, &why);
    sessions_stop_waiting(sessions, &why);
    laters_flush(sessions);
    transcripts_flush(&sessions->transcripts);
    HASH_ITER(hh, sessions->table, session, next)
        session_let_go(session, &why);
    laters_flush(sessions);
}
