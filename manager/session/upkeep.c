/* What time and reloads do to sessions and checkpoints that nobody is asking about. */
#include "common/units.h"
#include "manager/session/arrival.h"

enum {
    UPKEEP_EVERY_MS = 1000,
    PRUNE_EVERY_MS = 60000,
    REPLIES_KEPT_MS = 15 * 60000,
    MOST_ENDED = 2000,
    ENDED_KEPT_MS = 7 * 24 * 3600 * 1000,
};

/* A policy that no longer allows saving does not shorten the life of what was saved under it. */
static void keep_renew(const struct sessions *sessions, const char *policy_name, int64_t *keep_ms)
{
    const struct policy *policy = config_policy(tenants_config(sessions->tenants), policy_name);

    if (*keep_ms && policy && policy->keep_ms)
        *keep_ms = policy->keep_ms;
}

static void keeps_renew(struct sessions *sessions)
{
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        int64_t earlier_ms = session->storage.keep_ms;
        keep_renew(sessions, session->policy, &session->storage.keep_ms);
        if (session->storage.keep_ms != earlier_ms && session_is_alive(session))
            session_save(session, NULL, NULL);
    }
    for (struct checkpoint *checkpoint = sessions->checkpoints; checkpoint;
         checkpoint = checkpoint->hh.next) {
        int64_t earlier_ms = checkpoint->keep_ms;
        keep_renew(sessions, checkpoint->policy, &checkpoint->keep_ms);
        if (checkpoint->keep_ms != earlier_ms)
            catalogue_store(sessions, checkpoint, NULL, NULL);
    }
}

/* One that is still being restored is told when it has been reached. */
static void networks_renew(struct sessions *sessions)
{
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (session->residence && !session_has_ended(session) &&
            !session_has_link(session, LINK_RESTORING))
            guest_send_terms(session);
    }
}

void sessions_reconsider(struct sessions *sessions)
{
    keeps_renew(sessions);
    networks_renew(sessions);
    arrivals_reconsider(sessions);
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

static void session_expire_asleep(struct session *session)
{
    scoped_free char *message = xasprintf("it was not used for %s, its policy's storage.keep",
                                          duration_text(session->storage.keep_ms).text);

    session_finish(session, END_EXPIRED, message, NULL);
}

static void session_tend(struct session *session)
{
    session_meter(session);
    if (session_time_left_ms(session) > 0)
        return;
    /* Timers run on the monotonic clock, which stands still while the host sleeps. */
    if (session_is_settled(session))
        event_schedule(session->deadlines.timer);
    else if (session->state == SESSION_ASLEEP && !session_is_in_use(session))
        session_expire_asleep(session);
}

static void upkeep(evutil_socket_t fd, short what, void *arg)
{
    struct sessions *sessions = arg;

    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (session_is_alive(session))
            session_tend(session);
    }
    catalogue_expire(sessions);
    sessions_forget_old(sessions);
    if (monotonic_ms() >= sessions->prune_at_ms) {
        sessions->prune_at_ms = monotonic_ms() + PRUNE_EVERY_MS;
        store_submit(sessions->store, REPLY_PRUNE,
                     json_pack("{s:I}", "before_ms", (json_int_t)(wall_ms() - REPLIES_KEPT_MS)),
                     NULL, NULL);
    }
    timer_start(sessions->upkeep, UPKEEP_EVERY_MS);
}

void upkeep_open(struct sessions *sessions)
{
    sessions->upkeep = evtimer_new(sessions->base, upkeep, sessions);
    timer_start(sessions->upkeep, UPKEEP_EVERY_MS);
}
