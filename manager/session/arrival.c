#include "manager/session/arrival.h"

/* After its cell's time is up, how long a one-shot run waits for its client to come back. */
enum { RETRY_WINDOW_MS = 60000 };

void arrival_fail(struct session *session, const struct error *err)
{
    if (!session_is_arriving(session))
        return;
    session_retain(session);
    application_withdraw(session);
    session_hold_quota(session, false);
    session->application.concluded(session, err);
    session_release(session);
}

static void record_stored(struct session *stored, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (session->state != SESSION_STORING)
        return;
    if (err) {
        arrival_fail(session, err);
        return;
    }
    session_become(session, SESSION_RUNNING);
    sandbox_set_handler(session_sandbox(session), &session_link_handler, session);
    deadlines_arm(session);
    activities_follow_state(session);
    if (session->storage.has_unsaved_work)
        autosave_note_change(session);
    session->application.concluded(session, NULL);
}

static int64_t first_ttl_ms(const struct session *session)
{
    const struct tightening *wanted = &session->wanted;
    const struct limits *limits = &session->limits;
    int64_t ttl_ms = session_has_begun(session) ? session->deadlines.resume_ttl_ms : wanted->ttl_ms;

    if (session->kind != KIND_LASTING && !ttl_ms)
        return (wanted->timeout_ms ? wanted->timeout_ms : limits->execution_ms) + RETRY_WINDOW_MS;
    return ttl_ms ? ttl_ms : limits->lifetime_ms;
}

/* Its time begins only now, however long it took to load. */
static void terms_begin(struct session *session)
{
    session->clock.moved_in_ms = session_now_ms(session);
    if (!session_has_begun(session))
        session->created_ms = session->clock.moved_in_ms;
    session->charges.life_ms = 0;
    session->deadlines.active_ms = monotonic_ms();
    session->deadlines.expires_ms =
        session->clock.moved_in_ms + MIN(first_ttl_ms(session), session->limits.lifetime_ms);
    guest_send_terms(session);
}

static void record_store(struct session *session)
{
    bool has_contents = session->application.source || !session->has_no_env;

    session_become(session, SESSION_STORING);
    application_withdraw(session);
    terms_begin(session);
    session->storage.has_unsaved_work =
        !session_has_begun(session) && session_is_durable(session) && has_contents;
    session_retain(session);
    if (session->kind == KIND_PASSING_RUN)
        record_stored(session, NULL, session);
    else
        session_save(session, record_stored, session);
    session_release(session);
}

void arrival_load_nothing(struct session *session)
{
    notices_note_load(session, &(struct load_report){0});
    record_store(session);
}

static void load_answered(json_t *reply, const struct error *err, void *arg)
{
    struct session *session = arg;
    scoped_arena arena = {0};
    struct load_report report = reply_load_report(reply, &arena);

    session->application.load = NULL;
    if (err) {
        struct error refusal = *err;
        error_prefix(&refusal, "its files could not be restored");
        arrival_fail(session, &refusal);
    } else {
        notices_note_load(session, &report);
        record_store(session);
    }
}

static void load_drained(void *arg)
{
    const struct source *source = ((struct session *)arg)->application.source;

    source->drained(source->arg);
}

void arrival_load_begin(struct session *session, const char *id)
{
    static const struct call_handler handler = {.drained = load_drained, .done = load_answered};
    json_t *request = JSON_OBJECT_OF({
        {"op", json_string("state.load")},
        {"id", json_string(id)},
        {"is_copy", json_boolean(!id)},
        {"timeout_ms", json_integer(save_time_limit_ms(session))},
    });
    struct error err;

    session->application.load =
        sandbox_call(session_sandbox(session), request, &handler, session, &err);
    if (!session->application.load)
        arrival_fail(session, &err);
}

bool arrival_load_write(struct session *session, const char *bytes, size_t size)
{
    call_set_timeout(session->application.load, save_patience_ms(session));
    return call_write(session->application.load, bytes, size);
}

void arrival_load_end(struct session *session)
{
    call_set_timeout(session->application.load, save_patience_ms(session));
    call_end(session->application.load);
}

static void sandbox_came_back(void *arg)
{
    session_link_handler.attached(arg);
}

static void sandbox_went_away(void *arg)
{
    struct session *session = arg;
    struct error err;

    sandbox_unreachable(&err);
    if (session->state == SESSION_LOADING)
        arrival_fail(session, &err);
    else
        session_link_handler.detached(session);
}

static void sandbox_ended_early(enum sandbox_fate fate, const struct error *why, void *arg)
{
    struct session *session = arg;
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "%s ended because %s; try again",
              session_has_begun(session) ? "its new sandbox" : "the new session", why->text);
    arrival_fail(session, &err);
}

static void session_move_in(struct session *session, struct pool_lease *lease)
{
    static const struct sandbox_handler while_arriving = {
        .attached = sandbox_came_back, .detached = sandbox_went_away, .ended = sandbox_ended_early};
    struct sandbox *box = pool_lease_sandbox(lease);

    residence_begin(session, lease, LINK_UP);
    sandbox_set_handler(box, &while_arriving, session);
    copy_text(session->container, sizeof session->container, sandbox_name(box));
    session->limits.workspace = pool_lease_policy(lease)->limits.workspace;
    json_decref(session->datasets);
    session->datasets = policy_dataset_paths(pool_lease_policy(lease));
    session->languages = sandbox_baseline(box)->languages;
    session->charges.cpu_us = sandbox_baseline(box)->cpu_us;
}

static void lease_granted(struct pool_lease *lease, const struct error *err, void *arg)
{
    struct session *session = arg;
    const struct source *source = session->application.source;

    session->application.wait = NULL;
    if (err) {
        arrival_fail(session, err);
        return;
    }
    session_become(session, SESSION_LOADING);
    session_move_in(session, lease);
    session_clock_start(session);
    statistics_note_lease(session->sessions->statistics, session->policy,
                          pool_lease_was_warm(lease),
                          monotonic_ms() - session->application.asked_ms);
    if (source) {
        terms_begin(session);
        source->ready(source->arg);
    } else {
        record_store(session);
    }
}

static void session_take_policy(struct session *session, const struct policy *policy)
{
    const struct tightening *wanted = &session->wanted;

    copy_text(session->policy, sizeof session->policy, policy->name);
    session->limits = policy->limits;
    if (wanted->memory)
        session->limits.memory = wanted->memory;
    json_decref(session->allowed_imports);
    session->allowed_imports =
        json_incref(wanted->allowed_imports ? wanted->allowed_imports : policy->allowed_imports);
    session->audit_code = policy->audit_code;
    session->has_standby = policy->standby && session->kind == KIND_LASTING;
    session->storage.keep_ms = policy->keep_ms;
}

bool arrival_apply(struct session *session, const struct policy *policy, struct error *err)
{
    struct sessions *sessions = session->sessions;
    const char *tenant = session->owner.tenant;

    session_take_policy(session, policy);
    session->application.asked_ms = monotonic_ms();
    if (tenants_allow_session(sessions->tenants, tenant, session->user, session->limits.memory,
                              err))
        session->application.wait =
            pool_acquire(sessions->pool, tenant, policy->name, session->limits.memory,
                         lease_granted, session, err);
    if (session->application.wait && session->application.until_ms)
        pool_wait_until(session->application.wait, session->application.until_ms);
    session->application.until_ms = 0; /* a later wake waits as any other */
    session_hold_quota(session, session->application.wait != NULL);
    return session->application.wait != NULL;
}

/* As if it had asked just now, but in its old place in the queue. */
void arrival_reapply(struct session *session, const struct policy *policy, struct error *err)
{
    if (policy)
        session_take_policy(session, policy);
    bool is_allowed = policy &&
                      tenants_allow_session(session->sessions->tenants, session->owner.tenant,
                                            session->user, session->limits.memory, err) &&
                      pool_wait_revise(session->application.wait, session->limits.memory, err);

    session_hold_quota(session, true);
    if (!is_allowed)
        pool_wait_refuse(session->application.wait, err);
}
