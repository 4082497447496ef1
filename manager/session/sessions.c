/* The session core's own start, and what it says of itself as a whole. */
#include "manager/session/arrival.h"

enum { RESTORE_WAIT_MS = 5000, RESTORE_PAGE = 200 };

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
    struct checkpoint_address address = session_save_address(session);
    if (session_may_have_save(session))
        vault_spare(sessions->vault, &address);
    if (session->state == SESSION_ASLEEP)
        return;
    residence_begin(session,
                    pool_adopt(sessions->pool, session->policy, session->container,
                               session->limits.memory, &session_link_handler, session),
                    LINK_RESTORING);
    session_hold_quota(session, true);
    deadlines_arm(session);
}

/* A page at a time, since a record weighs far more as JSON. */
static bool sessions_restore(struct sessions *sessions, struct error *err)
{
    json_t *after = json_pack("{s:i,s:s}", "created_ms", -1, "id", "");

    while (after) {
        json_object_set_new(after, "limit", json_integer(RESTORE_PAGE));
        scoped_json *rows = store_run_now(sessions->store, SESSION_LIST, after, err);
        size_t index;
        json_t *row;

        if (!rows)
            return false;
        json_array_foreach(rows, index, row) {
            if (json_is_object(json_object_get(row, "record")))
                session_restore(sessions, json_object_get(row, "record"));
        }
        after = json_copy(json_array_get(rows, RESTORE_PAGE - 1));
    }
    return true;
}

struct sessions *sessions_open(struct event_base *base, struct pool *pool, struct store *store,
                               struct tenants *tenants, struct vault *vault,
                               void (*restored)(void *arg), void *arg, struct error *err)
{
    struct sessions *sessions = xcalloc(1, sizeof *sessions);

    *sessions = (struct sessions){.base = base,
                                  .pool = pool,
                                  .store = store,
                                  .tenants = tenants,
                                  .vault = vault,
                                  .dialler.base = base,
                                  .names = json_object(),
                                  .clients = json_object(),
                                  .wake = session_wake,
                                  .departed_clients = json_object(),
                                  .statistics = statistics_new(),
                                  .restored = restored,
                                  .restored_arg = arg};
    TAILQ_INIT(&sessions->ended);
    TAILQ_INIT(&sessions->transcripts);
    boot_id_read(sessions->boot_id);
    sessions->restore_deadline = evtimer_new(base, restore_ended, sessions);
    laters_open(sessions);
    upkeep_open(sessions);
    if (!catalogue_open(sessions, err) || !sessions_restore(sessions, err)) {
        sessions_stop(sessions);
        sessions_free(sessions);
        return NULL;
    }
    vault_sweep(vault);
    sessions_reconsider(sessions); /* the files may have changed meanwhile */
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

struct holdings sessions_holdings(const struct sessions *sessions, const char *tenant)
{
    struct holdings holdings = {.bytes = vault_usage(sessions->vault, tenant, NULL)};

    for (const struct session *session = sessions->table; session; session = session->hh.next)
        holdings.asleep += session_is_asleep(session) && equal(session->owner.tenant, tenant);
    for (const struct checkpoint *checkpoint = sessions->checkpoints; checkpoint;
         checkpoint = checkpoint->hh.next)
        holdings.checkpoints += equal(checkpoint->tenant, tenant);
    return holdings;
}

int64_t sessions_stored_bytes(const struct sessions *sessions, const char *tenant, const char *user)
{
    return vault_usage(sessions->vault, tenant, user);
}

void sessions_charge_time(struct sessions *sessions)
{
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (session_is_alive(session) && !session_is_asleep(session) &&
            !session_has_link(session, LINK_RESTORING)) {
            session_charge_time(session);
            session_save(session, NULL, NULL);
        }
    }
}

void sessions_free(struct sessions *sessions)
{
    struct session *session, *next;

    store_flush(sessions->store);
    HASH_ITER(hh, sessions->table, session, next)
        session_forget(session);
    catalogue_close(sessions);
    json_decref(sessions->names);
    json_decref(sessions->clients);
    json_decref(sessions->departed_clients);
    event_free(sessions->next_turn);
    dialler_clear(&sessions->dialler);
    statistics_free(sessions->statistics);
    event_free(sessions->upkeep);
    event_free(sessions->restore_deadline);
    free(sessions);
}
