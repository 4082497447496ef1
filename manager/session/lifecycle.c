/* What a caller may do to a session's life, and what using it does. */
#include "common/units.h"
#include "manager/session/internal.h"

static bool is_callers_and_live(const struct session *session, const struct caller *caller,
                                struct error *err)
{
    return session_is_open_to(session, caller, err) && session_is_live(session, err);
}

/* A change that cannot be stored is not made, since a restart would undo it. */
static bool can_change(const struct session *session, const struct caller *caller,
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

bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err)
{
    int64_t now_ms = session_now_ms(session), most_ms = session_lifetime_end_ms(session) - now_ms;

    if (!can_change(session, caller, err))
        return false;
    if (ttl_ms > most_ms)
        return error_set(
            err, ERR_INVALID,
            "%lld s more would pass policy %s's lifetime of %s; ask for %lld s or less",
            (long long)(ttl_ms / 1000), session->policy,
            duration_text(session->limits.lifetime_ms).text, (long long)(MAX(most_ms, 0) / 1000));
    session_audit(session, caller->key_id,
                  session_is_paused(session) ? "session.resume" : "session.extend", "ok",
                  json_pack("{s:I}", "ttl_s", (json_int_t)(ttl_ms / 1000)));
    if (session->deadlines.rule == END_WHEN_IDLE) {
        session->deadlines.rule = END_AT_TTL;
        session->deadlines.resume_ttl_ms = ttl_ms;
    }
    deadlines_run_until(session, now_ms + ttl_ms);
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
    if (!session_is_paused(session) && ttl_ms <= session_time_left_ms(session))
        return stays_as_it_is(session, caller, done, arg, err);
    return session_extend(session, caller, ttl_ms, done, arg, err);
}

bool session_resume(struct session *session, const struct caller *caller, session_done_fn *done,
                    void *arg, struct error *err)
{
    int64_t ttl_ms = MIN(session->deadlines.resume_ttl_ms, session_longest_ttl_ms(session));

    if (!session_is_paused(session))
        return stays_as_it_is(session, caller, done, arg, err);
    if (session->deadlines.rule != END_WHEN_IDLE)
        return session_extend(session, caller, ttl_ms, done, arg, err);
    if (!can_change(session, caller, err))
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
    if (session->deadlines.wakes_on_use && !session_resume(session, caller, NULL, NULL, err))
        return false;
    return is_running_and_reachable(session, err);
}

bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err)
{
    if (!can_change(session, caller, err))
        return false;
    if (session_is_paused(session))
        return error_set(err, ERR_CONFLICT, "session %s is paused already", session->id);
    if (!is_running_and_reachable(session, err))
        return false;
    session_audit(session, caller->key_id, "session.pause", "ok", NULL);
    deadlines_pause(session);
    session_save(session, done, arg);
    return true;
}

bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err)
{
    if (!can_change(session, caller, err))
        return false;
    session->deadlines.pause_limit_ms = limit_ms;
    if (session_is_paused(session))
        deadlines_pause(session);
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
    session_await_store(session, done, arg);
}
