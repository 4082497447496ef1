/* The session core's own start, upkeep and stop. */
#include "common/units.h"
#include "manager/session/cell_queue.h"

enum {
    UPKEEP_EVERY_MS = 1000,
    RESTORE_WAIT_MS = 5000,
    PRUNE_EVERY_MS = 60000,
    REPLIES_KEPT_MS = 15 * 60000,
    MOST_ENDED = 2000,
    ENDED_KEPT_MS = 7 * 24 * 3600 * 1000,
};

static void restore_ended(evutil_socket_t fd, short what, void *arg)
{
    struct sessions *sessions = arg;
    void (*restored)(void *arg) = sessions->restored;

    sessions->restored = NULL;
    restored(sessions->restored_arg);
}

static void session_restore(struct sessions *sessions, const json_t *record)
{
    struct session *session = session_load(sessions, record);

    if (session->kind == KIND_PASSING_RUN) { /* release 0.1.0 could leave one behind */
        session_unsave(session);
        session_forget(session);
        return;
    }
    if (session_has_ended(session)) {
        session_remember_ended(session);
        return;
    }
    residence_begin(session,
                    pool_adopt(sessions->pool, session->policy, session->container,
                               session->limits.memory, &session_link_handler, session),
                    LINK_RESTORING);
    session_count(session, 1);
    deadlines_arm(session);
}

static void sessions_forget_old(struct sessions *sessions)
{
    struct session *oldest, *next;

    TAILQ_FOREACH_REMOVING(oldest, next, &sessions->ended, ended_link) {
        if (sessions->ended_count <= MOST_ENDED &&
            session_now_ms(oldest) - oldest->ending.at_ms <= ENDED_KEPT_MS)
            break;
        TAILQ_REMOVE(&sessions->ended, oldest, ended_link);
        sessions->ended_count--;
        session_unsave(oldest);
        session_forget(oldest);
    }
}

static void upkeep(evutil_socket_t fd, short what, void *arg)
{
    struct sessions *sessions = arg;

    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (!session_is_alive(session))
            continue;
        session_meter(session);
        /* Timers run on the monotonic clock, which stands still while the host sleeps. */
        if (session_time_left_ms(session) <= 0)
            event_schedule(session->deadlines.timer);
    }
    sessions_forget_old(sessions);
    if (monotonic_ms() >= sessions->prune_at_ms) {
        sessions->prune_at_ms = monotonic_ms() + PRUNE_EVERY_MS;
        store_submit(sessions->store, REPLY_PRUNE,
                     json_pack("{s:I}", "before_ms", (json_int_t)(wall_ms() - REPLIES_KEPT_MS)),
                     NULL, NULL);
    }
    timer_start(sessions->upkeep, UPKEEP_EVERY_MS);
}

struct sessions *sessions_open(struct event_base *base, struct pool *pool, struct store *store,
                               struct tenants *tenants, void (*restored)(void *arg), void *arg,
                               struct error *err)
{
    scoped_json *rows = store_run_now(store, SESSION_LIST, NULL, err);
    size_t index;
    json_t *row;

    if (!rows)
        return NULL;
    struct sessions *sessions = xcalloc(1, sizeof *sessions);
    *sessions = (struct sessions){.base = base,
                                  .pool = pool,
                                  .store = store,
                                  .tenants = tenants,
                                  .departed_clients = json_object(),
                                  .statistics = statistics_new(),
                                  .restored = restored,
                                  .restored_arg = arg};
    TAILQ_INIT(&sessions->ended);
    TAILQ_INIT(&sessions->transcripts);
    boot_id_read(sessions->boot_id);
    sessions->upkeep = evtimer_new(base, upkeep, sessions);
    sessions->restore_deadline = evtimer_new(base, restore_ended, sessions);
    json_array_foreach(rows, index, row) {
        if (json_is_object(json_object_get(row, "record")))
            session_restore(sessions, json_object_get(row, "record"));
    }
    timer_start(sessions->upkeep, UPKEEP_EVERY_MS);
    timer_start(sessions->restore_deadline, sessions->restoring ? RESTORE_WAIT_MS : 0);
    return sessions;
}

bool sessions_ready(struct sessions *sessions, struct error *err)
{
    return store_is_healthy(sessions->store, err) && pool_is_ready(sessions->pool, err);
}

const struct statistics *sessions_statistics(const struct sessions *sessions)
{
    return sessions->statistics;
}

void sessions_charge_time(struct sessions *sessions)
{
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (session_is_alive(session) && !session_has_link(session, LINK_RESTORING)) {
            session_charge_time(session);
            session_save(session, NULL, NULL);
        }
    }
}

static void session_stop_waiting(struct session *session, const struct error *why)
{
    if (!session_has_begun(session)) {
        opening_abandon(session, why);
    } else if (session_has_link(session, LINK_UP)) {
        residence_set_link(session, LINK_DOWN);
        cell_queue_fail(session, why);
    }
}

static void session_let_go(struct session *session, const struct error *why)
{
    if (session->kind == KIND_PASSING_RUN)
        session_finish(session, END_DELETED, "the daemon stopped", NULL);
    if (session->state == SESSION_ENDING) {
        session_tear_down(session);
    } else if (session_is_alive(session)) {
        evtimer_del(session->deadlines.timer);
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
    HASH_ITER(hh, sessions->table, session, next)
        session_stop_waiting(session, &why);
    transcripts_flush(&sessions->transcripts);
    HASH_ITER(hh, sessions->table, session, next)
        session_let_go(session, &why);
}

void sessions_free(struct sessions *sessions)
{
    struct session *session, *next;

    store_flush(sessions->store);
    HASH_ITER(hh, sessions->table, session, next)
        session_forget(session);
    json_decref(sessions->departed_clients);
    statistics_free(sessions->statistics);
    event_free(sessions->upkeep);
    event_free(sessions->restore_deadline);
    free(sessions);
}
