/* What a caller may do to a session's life, and what using it does. */
#include "common/units.h"
#include "manager/session/connections.h"
#include "manager/session/saving.h"

/* A request to run, which waits for the session to wake. */
struct rousing {
    struct errand errand;
    char key_id[sizeof((struct caller *)0)->key_id];
    int64_t ttl_ms; /* or 0 */
    session_done_fn *done;
    void *arg;
};

static bool is_callers_and_live(const struct session *session, const struct caller *caller,
                                struct error *err)
{
    return session_is_open_to(session, caller, err) && session_is_live(session, err);
}

bool session_can_change(const struct session *session, const struct caller *caller,
                        struct error *err)
{
    return is_callers_and_live(session, caller, err) &&
           store_is_healthy(session->sessions->store, err);
}

static bool is_running_and_reachable(const struct session *session, struct error *err)
{
    if (session_is_paused(session))
        return error_set(err, ERR_CONFLICT, "session %s is paused; resume it, or extend it",
                         session->id);
    return session_has_link(session, LINK_UP) || sandbox_unreachable(err);
}

static void ttl_set(struct session *session, const char *key_id, int64_t ttl_ms)
{
    session_audit(session, key_id, session_is_paused(session) ? "session.resume" : "session.extend",
                  "ok", json_pack("{s:I}", "ttl_s", (json_int_t)(ttl_ms / 1000)));
    if (session->deadlines.rule == END_WHEN_IDLE) {
        session->deadlines.rule = END_AT_TTL;
        session->deadlines.resume_ttl_ms = ttl_ms;
    }
    deadlines_run_until(session,
                        MIN(session_now_ms(session) + ttl_ms, session_lifetime_end_ms(session)));
}

static void rousing_proceed(const struct error *why, void *arg)
{
    struct rousing *rousing = arg;
    struct session *session = rousing->errand.session;

    if (!why && !session_is_settled(session))
        return;
    if (!why && rousing->ttl_ms)
        ttl_set(session, rousing->key_id, rousing->ttl_ms);
    if (!why)
        session_save(session, rousing->done, rousing->arg);
    else if (rousing->done)
        rousing->done(NULL, why, rousing->arg);
    errand_end(&rousing->errand);
    free(rousing);
}

static bool session_rouse(struct session *session, const struct caller *caller, int64_t ttl_ms,
                          session_done_fn *done, void *arg)
{
    struct rousing *rousing = xcalloc(1, sizeof *rousing);

    *rousing = (struct rousing){.errand = {.proceed = rousing_proceed, .arg = rousing},
                                .ttl_ms = ttl_ms,
                                .done = done,
                                .arg = arg};
    copy_text(rousing->key_id, sizeof rousing->key_id, caller->key_id);
    errand_begin(session, &rousing->errand, false);
    return true;
}

bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err)
{
    int64_t most_ms = session_is_settled(session)
                          ? session_lifetime_end_ms(session) - session_now_ms(session)
                          : session->limits.lifetime_ms;

    if (!session_can_change(session, caller, err))
        return false;
    if (ttl_ms > most_ms)
        return error_set(
            err, ERR_INVALID,
            "%lld s more would pass policy %s's lifetime of %s; ask for %lld s or less",
            (long long)(ttl_ms / 1000), session->policy,
            duration_text(session->limits.lifetime_ms).text, (long long)(MAX(most_ms, 0) / 1000));
    if (!session_is_settled(session))
        return session_rouse(session, caller, ttl_ms, done, arg);
    ttl_set(session, caller->key_id, ttl_ms);
    session_save(session, done, arg);
    return true;
}

static bool stays_as_it_is(struct session *session, const struct caller *caller,
                           session_done_fn *done, void *arg, struct error *err)
{
    if (!is_callers_and_live(session, caller, err))
        return false;
    session_await_store(session, done, arg);
    return true;
}

bool session_keep_for(struct session *session, const struct caller *caller, int64_t ttl_ms,
                      session_done_fn *done, void *arg, struct error *err)
{
    if (session->state == SESSION_RUNNING && ttl_ms <= session_time_left_ms(session))
        return stays_as_it_is(session, caller, done, arg, err);
    return session_extend(session, caller, ttl_ms, done, arg, err);
}

bool session_resume(struct session *session, const struct caller *caller, session_done_fn *done,
                    void *arg, struct error *err)
{
    int64_t ttl_ms = MIN(session->deadlines.resume_ttl_ms, session_longest_ttl_ms(session));

    if (!session_is_settled(session))
        return is_callers_and_live(session, caller, err) &&
               session_rouse(session, caller, 0, done, arg);
    if (!session_is_paused(session))
        return stays_as_it_is(session, caller, done, arg, err);
    if (session->deadlines.rule != END_WHEN_IDLE)
        return session_extend(session, caller, ttl_ms, done, arg, err);
    if (!session_can_change(session, caller, err))
        return false;
    session_audit(session, caller->key_id, "session.resume", "ok", NULL);
    deadlines_run_until(session, session_lifetime_end_ms(session));
    session_save(session, done, arg);
    return true;
}

bool session_prepare_use(struct session *session, const struct caller *caller, struct error *err)
{
    if (!is_callers_and_live(session, caller, err))
        return false;
    if (!session_is_settled(session))
        return true;
    if (session->deadlines.wakes_on_use && !session_resume(session, caller, NULL, NULL, err))
        return false;
    return is_running_and_reachable(session, err);
}

bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err))
        return false;
    if (session_is_paused(session))
        return error_set(err, ERR_CONFLICT, "session %s is paused already", session->id);
    if (!session_is_settled(session))
        return error_set(err, ERR_CONFLICT,
                         "session %s is asleep, so it has nothing to pause; resume it first",
                         session->id);
    if (!is_running_and_reachable(session, err))
        return false;
    session_audit(session, caller->key_id, "session.pause", "ok", NULL);
    deadlines_pause(session);
    session_save(session, done, arg);
    return true;
}

bool session_sleep(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err)
{
    if (session->state == SESSION_ASLEEP)
        return stays_as_it_is(session, caller, done, arg, err);
    if (!session_can_change(session, caller, err))
        return false;
    if (session_is_arriving(session))
        return error_set(err, ERR_CONFLICT,
                         "session %s is waking for another request; try again when that is over",
                         session->id);
    if (session->kind != KIND_LASTING)
        return error_set(err, ERR_CONFLICT, "a one-shot run cannot sleep; open a session instead");
    if (!session_has_link(session, LINK_UP))
        return sandbox_unreachable(err);
    const struct policy *policy = session_keeping_policy(session, "to sleep", err);
    if (!policy)
        return false;
    session->storage.keep_ms = policy->keep_ms;
    session->deadlines.active_ms = monotonic_ms();
    sleep_begin(session, caller->key_id, done, arg);
    return true;
}

bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err))
        return false;
    session->deadlines.pause_limit_ms = limit_ms;
    if (session_is_paused(session))
        deadlines_pause(session);
    session_save(session, done, arg);
    return true;
}

bool session_narrow(struct session *session, const struct caller *caller, json_t *narrowing,
                    session_done_fn *done, void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err))
        return false;
    const struct policy *policy =
        tenants_policy_for(session->sessions->tenants, &session->owner, session->policy, err);
    if (!policy || !narrowing_check(policy, narrowing, err))
        return false;
    json_decref(session->wanted.network);
    session->wanted.network = json_incref(narrowing);
    session_audit(session, caller->key_id, "session.narrow", "ok", json_deep_copy(narrowing));
    if (session->residence)
        guest_send_terms(session);
    session_save(session, done, arg);
    return true;
}

void session_end(struct session *session, const struct caller *caller, session_done_fn *done,
                 void *arg)
{
    bool by_owner = equal(caller->tenant, session->owner.tenant);

    session_finish(session, END_DELETED,
                   by_owner ? "it was deleted on request" : "the operator deleted it",
                   caller->key_id);
    session_await_erasure(session, done, arg);
}
