/* A live session's deadlines, its link to its sandbox, and its end. */
#include "common/log.h"
#include "common/units.h"
#include "manager/session/internal.h"

enum { STATUS_TIMEOUT_MS = 30000 };

struct sandbox *session_sandbox(const struct session *session)
{
    return pool_lease_sandbox(session->lease);
}

void session_audit(const struct session *session, const char *key_id, const char *action,
                   const char *result, json_t *detail)
{
    audit_record(session->sessions->tenants, &(struct audit_event){.tenant = session->owner.tenant,
                                                                   .key_id = key_id,
                                                                   .action = action,
                                                                   .session = session->id,
                                                                   .policy = session->policy,
                                                                   .result = result,
                                                                   .detail = detail});
}

json_t *session_audit_code(const struct session *session, const char *code, size_t size)
{
    return json_pack("{s:s,s:o*}", "code_sha256", token_sha256(code, size).text, "code",
                     session->audit_code ? json_text(code, size) : NULL);
}

/* For a request whose reply does not matter. A detached guest is told again when it is back. */
static void guest_tell(struct session *session, json_t *request)
{
    struct error ignored;

    sandbox_call(session_sandbox(session), request, NULL, NULL, &ignored);
}

static bool can_idle(const struct session *session)
{
    return !session->has_ttl && !session->paused;
}

static int64_t lifetime_end_ms(const struct session *session)
{
    return session->created_ms + session->limits.lifetime_ms;
}

static int64_t pause_end_ms(const struct session *session)
{
    return MIN(lifetime_end_ms(session), session->pause_limit_ms
                                             ? session_now_ms(session) + session->pause_limit_ms
                                             : INT64_MAX);
}

static void environment_delivered(json_t *reply, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (err)
        return;
    json_decref(session->env);
    session->env = NULL;
}

void session_send_terms(struct session *session)
{
    static const struct call_handler with_environment = {.done = environment_delivered};
    int64_t end_ms = session->pause_on_expiry ? lifetime_end_ms(session) : session->expires_ms;
    json_t *terms = json_pack("{s:s,s:I,s:I,s:I,s:I,s:O?,s:O*}", "op", "lease", "expires_in_ms",
                              (json_int_t)(end_ms - session_now_ms(session)), "idle_ms",
                              (json_int_t)(can_idle(session) ? session->limits.idle_ms : 0),
                              "output_limit", (json_int_t)session->limits.output, "results_limit",
                              (json_int_t)session->limits.results, "allowed_imports",
                              session->allowed_imports, "env", session->env);
    struct error ignored;

    sandbox_call(session_sandbox(session), terms, session->env ? &with_environment : NULL, session,
                 &ignored);
}

static int64_t idle_left_ms(const struct session *session)
{
    return session->active_ms + session->limits.idle_ms - monotonic_ms();
}

void session_arm(struct session *session)
{
    int64_t left_ms = session_time_left_ms(session);

    if (can_idle(session) && session->synchronised)
        left_ms = MIN(left_ms, MIN(idle_left_ms(session), session->limits.idle_ms / 2));
    timer_start(session->timer, left_ms);
}

void session_hold(struct session *session, int count)
{
    session->holds += count;
    session->active_ms = monotonic_ms(); /* the timer finds this when it fires */
}

static void session_set_paused(struct session *session, bool paused)
{
    if (session->paused == paused)
        return;
    session->paused_before_ms = session_paused_ms(session);
    session->paused_at_ms = monotonic_ms();
    session->paused = paused;
    session->last_reading_was_paused = false;
    guest_tell(session, json_pack("{s:s}", "op", paused ? "pause" : "resume"));
    executions_follow_pause(session);
    operations_follow_pause(session);
}

static void session_set_expiry(struct session *session, int64_t expires_ms, bool paused)
{
    session->expires_ms = expires_ms;
    session->has_ttl = true;
    session_set_paused(session, paused);
    session_send_terms(session);
    session_arm(session);
}

static void session_expire(struct session *session)
{
    scoped_free char *message = NULL;

    if (session->expires_ms >= lifetime_end_ms(session)) {
        message = xasprintf("it reached its policy's lifetime of %s",
                            duration_text(session->limits.lifetime_ms).text);
        session_finish(session, "lifetime", message, NULL);
    } else if (session->pause_on_expiry && !session->paused) {
        session_set_expiry(session, pause_end_ms(session), true);
        session_audit(session, NULL, "session.pause", "ok", NULL);
        session_save(session, NULL, NULL);
    } else {
        session_finish(session, "expired", "its time to live ran out", NULL);
    }
}

static void session_end_idle(struct session *session)
{
    scoped_free char *message = xasprintf("it was idle for %s, its policy's limit",
                                          duration_text(session->limits.idle_ms).text);

    session_finish(session, "idle", message, NULL);
}

void session_timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct session *session = arg;

    if (session->state == SESSION_ENDED) {
        session_tear_down(session);
        return;
    }
    if (session_time_left_ms(session) <= 0) {
        session_expire(session);
        return;
    }
    if (can_idle(session) && session->synchronised) {
        if (session->holds == 0 && idle_left_ms(session) <= 0) {
            session_end_idle(session);
            return;
        }
        if (session->holds > 0) { /* the guest cannot tell that a quiet stream is still wanted */
            session->active_ms = monotonic_ms();
            guest_tell(session, json_pack("{s:s}", "op", "ping"));
        }
    }
    session_arm(session);
}

bool session_is_live(const struct session *session, struct error *err)
{
    return session->state != SESSION_ENDED ||
           error_set(err, ERR_ENDED, "session %s ended because %s; start a new one", session->id,
                     session->end_message);
}

bool session_is_usable(const struct session *session, const struct caller *caller,
                       struct error *err)
{
    if (!session_is_open_to(session, caller, err) || !session_is_live(session, err))
        return false;
    if (session->paused)
        return error_set(err, ERR_CONFLICT, "session %s is paused; extend it to resume it",
                         session->id);
    return session->synchronised || sandbox_unreachable(err);
}

/* A change that cannot be stored is not made, since a restart would undo it. */
static bool session_can_change(struct session *session, const struct caller *caller,
                               struct error *err)
{
    return session_is_open_to(session, caller, err) && session_is_live(session, err) &&
           store_is_healthy(session->sessions->store, err);
}

bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err)
{
    int64_t now_ms = session_now_ms(session), most_ms = lifetime_end_ms(session) - now_ms;

    if (!session_can_change(session, caller, err))
        return false;
    if (ttl_ms > most_ms)
        return error_set(
            err, ERR_INVALID,
            "%lld s more would pass policy %s's lifetime of %s; ask for %lld s or less",
            (long long)(ttl_ms / 1000), session->policy,
            duration_text(session->limits.lifetime_ms).text, (long long)(MAX(most_ms, 0) / 1000));
    session_audit(session, caller->key_id, session->paused ? "session.resume" : "session.extend",
                  "ok", json_pack("{s:I}", "ttl_s", (json_int_t)(ttl_ms / 1000)));
    session_set_expiry(session, now_ms + ttl_ms, false);
    session_save(session, done, arg);
    return true;
}

bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err) || !session_is_usable(session, caller, err))
        return false;
    session_audit(session, caller->key_id, "session.pause", "ok", NULL);
    session_set_expiry(session, pause_end_ms(session), true);
    session_save(session, done, arg);
    return true;
}

bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err)
{
    if (!session_can_change(session, caller, err))
        return false;
    session->pause_limit_ms = limit_ms;
    if (session->paused)
        session_set_expiry(session, pause_end_ms(session), true);
    session_save(session, done, arg);
    return true;
}

void session_finish(struct session *session, const char *reason, const char *message,
                    const char *key_id)
{
    if (session->state != SESSION_LIVE)
        return;
    /* One that is gone when we start may have gone at any time since it was last charged. */
    if (!session->restoring || session_time_left_ms(session) <= 0 || key_id)
        session_charge_time(session);
    session->state = SESSION_ENDED;
    session->ended_ms = session_now_ms(session);
    session->end_message = xstrdup(message);
    copy_text(session->end_reason, sizeof session->end_reason, reason);
    session_restore_settled(session);
    session_count(session, -1);
    executions_conclude(session);
    session_audit(session, key_id, "session.end", reason, NULL);
    log_info("session.ended", "session", session->id, "reason", reason, "message", message);
    session_save(session, NULL, NULL);

    session->awaits_teardown = true;
    evtimer_del(session->timer);
    event_schedule(session->timer);
}

void session_tear_down(struct session *session)
{
    struct error ended;

    session->awaits_teardown = false;
    evtimer_del(session->timer);
    session_is_live(session, &ended);
    if (pool_removal_would_wait(session->sessions->pool))
        sandbox_halt(session_sandbox(session));
    sandbox_close(session_sandbox(session), &ended);
    session_meter_and_release(session);
    if (session_is_ephemeral(session))
        session_forget(session);
    else
        session_remember_ended(session);
}

void session_end(struct session *session, const struct caller *caller, session_done_fn *done,
                 void *arg)
{
    bool by_owner = equal(caller->tenant, session->owner.tenant);

    session_finish(session, "deleted",
                   by_owner ? "it was deleted on request" : "the operator deleted it",
                   caller->key_id);
    if (done)
        session_save(session, done, arg);
}

static void status_received(json_t *status, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (session->state != SESSION_LIVE || !sandbox_is_attached(session_sandbox(session)))
        return;
    if (err) {
        sandbox_condemn(session_sandbox(session), "it did not report its state");
    } else if (!json_get_flag(status, "leased") && !session->env && !session->has_no_env) {
        /* Its terms were lost on the way. All else can be sent again, but `env` is never stored. */
        session_finish(session, "container_lost", "its sandbox lost the session's terms", NULL);
    } else {
        int64_t idle_ms =
            MIN(MAX(json_get_integer(status, "idle_ms", 0), 0), session->limits.idle_ms);
        session->active_ms = monotonic_ms() - idle_ms;
        session->synchronised = true;
        session_send_terms(session);
        if (session->has_ttl) /* only those can be paused, and the guest may have missed it */
            guest_tell(session, json_pack("{s:s}", "op", session->paused ? "pause" : "resume"));
        executions_adopt(session, json_object_get(status, "contexts"));
        session_arm(session);
        session_restore_settled(session);
        log_info("session.reattached", "session", session->id);
    }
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

    session->synchronised = false;
    error_set(&err, ERR_UNAVAILABLE,
              "the daemon lost its connection to this session's sandbox, and keeps trying; a cell "
              "that had begun runs on, so fetch it by its id or retry with the same "
              "Idempotency-Key");
    executions_fail(session, &err);
}

static void sandbox_ended(enum sandbox_fate fate, const struct error *why, void *arg)
{
    static const char *const reasons[] = {
        [SANDBOX_FAILED_TO_START] = "container_lost", [SANDBOX_KILLED] = "container_removed",
        [SANDBOX_OUT_OF_MEMORY] = "out_of_memory",    [SANDBOX_EXPIRED] = "expired",
        [SANDBOX_VANISHED] = "container_lost",        [SANDBOX_MISBEHAVED] = "sandbox_fault",
    };
    struct session *session = arg;
    struct error err;

    if (session->state == SESSION_STORING) {
        error_set(&err, ERR_UNAVAILABLE, "the new session ended because %s; try again", why->text);
        opening_abandon(session, &err);
    } else if (fate == SANDBOX_EXPIRED && can_idle(session) && session_time_left_ms(session) > 0) {
        session_end_idle(session);
    } else {
        session_finish(session, reasons[fate], why->text, NULL);
    }
}

const struct sandbox_handler session_sandbox_handler = {sandbox_came_back, sandbox_went_away,
                                                        sandbox_ended};
