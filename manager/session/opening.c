/* From a request to a running session. Requests with one idempotency key, or one name, wait for
 * one session. */
#include "common/log.h"
#include "manager/session/internal.h"

/* After its cell's time is up, how long a one-shot run waits for its client to come back. */
enum { RETRY_WINDOW_MS = 60000 };

struct session_opening {
    struct session *session;
    session_done_fn *done;
    void *arg;
    struct event *answer; /* only if the session was there already */
    TAILQ_ENTRY(session_opening) link;
};

static void opening_free(struct session_opening *opening)
{
    TAILQ_REMOVE(&opening->session->openings, opening, link);
    if (opening->answer)
        event_free(opening->answer);
    session_release(opening->session);
    free(opening);
}

static void opening_answer(struct session_opening *opening, const struct error *err)
{
    struct session *session = session_retain(opening->session);
    session_done_fn *done = opening->done;
    void *arg = opening->arg;

    opening_free(opening);
    done(err ? NULL : session, err, arg);
    session_release(session);
}

static void openings_answer(struct session *session, const struct error *err)
{
    session_retain(session);
    while (!TAILQ_EMPTY(&session->openings))
        opening_answer(TAILQ_FIRST(&session->openings), err);
    session_release(session);
}

/* It was never acknowledged, so it leaves no trace but in the audit log. */
void opening_abandon(struct session *session, const struct error *err)
{
    struct sessions *sessions = session->sessions;

    session_become(session, SESSION_ENDED);
    if (session->application.wait)
        pool_wait_cancel(session->application.wait);
    session->application.wait = NULL;
    if (session->residence) {
        residence_end(session);
        session_unsave(session);
    }
    session_count(session, -1);
    if (err) {
        statistics_note_refusal(sessions->statistics, session->policy);
        session_audit(session, session->owner.key_id, "session.create", error_code(err->kind),
                      json_pack("{s:s}", "message", err->text));
    }
    session_retain(session);
    session_forget(session);
    openings_answer(session, err);
    session_release(session);
}

static void session_began(struct session *stored, const struct error *err, void *arg)
{
    struct session *session = arg;

    if (session->state != SESSION_STORING)
        return;
    if (err) {
        opening_abandon(session, err);
        return;
    }
    session_become(session, SESSION_RUNNING);
    sandbox_set_handler(session_sandbox(session), &session_link_handler, session);
    deadlines_arm(session);
    session_add_usage(session, &(struct usage){.sessions = 1});
    session_audit(session, session->owner.key_id, "session.create", "ok",
                  json_pack("{s:I,s:b}", "memory_bytes", (json_int_t)session->limits.memory,
                            "one_shot", session->kind != KIND_LASTING));
    openings_answer(session, NULL);
    log_info("session.started", "session", session->id, "tenant", session->owner.tenant, "policy",
             session->policy, "container", session->container);
}

static int64_t first_ttl_ms(const struct session *session)
{
    const struct tightening *wanted = &session->application.wanted;
    const struct limits *limits = &session->limits;

    if (session->kind == KIND_LASTING)
        return wanted->ttl_ms ? wanted->ttl_ms : limits->lifetime_ms;
    return MIN((wanted->timeout_ms ? wanted->timeout_ms : limits->execution_ms) + RETRY_WINDOW_MS,
               limits->lifetime_ms);
}

static void sandbox_came_back(void *arg)
{
    session_link_handler.attached(arg);
}

static void sandbox_went_away(void *arg)
{
    session_link_handler.detached(arg);
}

static void sandbox_ended_early(enum sandbox_fate fate, const struct error *why, void *arg)
{
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "the new session ended because %s; try again", why->text);
    opening_abandon(arg, &err);
}

static void session_move_in(struct session *session, struct pool_lease *lease)
{
    static const struct sandbox_handler while_storing = {sandbox_came_back, sandbox_went_away,
                                                         sandbox_ended_early};
    struct sandbox *box = pool_lease_sandbox(lease);

    residence_begin(session, lease, LINK_UP);
    sandbox_set_handler(box, &while_storing, session);
    copy_text(session->container, sizeof session->container, sandbox_name(box));
    session->limits.workspace = pool_lease_policy(lease)->limits.workspace;
    session->datasets = policy_dataset_paths(pool_lease_policy(lease));
    session->languages = sandbox_baseline(box)->languages;
    session->charges.cpu_us = sandbox_baseline(box)->cpu_us;
}

static void lease_granted(struct pool_lease *lease, const struct error *err, void *arg)
{
    struct session *session = arg;

    session->application.wait = NULL;
    if (err) {
        opening_abandon(session, err);
        return;
    }
    session_become(session, SESSION_STORING);
    session_move_in(session, lease);
    session_clock_start(session);
    session->created_ms = session_now_ms(session);
    session->deadlines.active_ms = monotonic_ms();
    session->deadlines.expires_ms = session->created_ms + first_ttl_ms(session);
    guest_send_terms(session);
    statistics_note_lease(session->sessions->statistics, session->policy,
                          pool_lease_was_warm(lease),
                          monotonic_ms() - session->application.asked_ms);

    session_retain(session);
    if (session->kind == KIND_PASSING_RUN)
        session_began(session, NULL, session);
    else
        session_save(session, session_began, session);
    session_release(session);
}

static struct token session_keyed_id(struct sessions *sessions, const struct caller *caller,
                                     const char *idempotency_key, bool one_shot)
{
    scoped_free char *subject =
        xasprintf("%s/%s/%s", one_shot ? "run" : "session", caller->tenant, idempotency_key);

    return tenants_derive(sessions->tenants, subject, ID_DIGITS);
}

static enum session_kind kind_of(const struct session_options *options)
{
    if (!options->one_shot)
        return KIND_LASTING;
    return options->idempotency_key ? KIND_KEYED_RUN : KIND_PASSING_RUN;
}

static enum expiry_rule expiry_rule_of(const struct session_options *options)
{
    if (options->pause_on_expiry)
        return PAUSE_AT_TTL;
    return options->one_shot || options->tightening.ttl_ms > 0 ? END_AT_TTL : END_WHEN_IDLE;
}

static void session_take_options(struct session *session, const struct session_options *options)
{
    struct deadlines *deadlines = &session->deadlines;

    session->application =
        (struct application){.wanted = options->tightening, .asked_ms = monotonic_ms()};
    json_incref(options->tightening.allowed_imports);
    session->kind = kind_of(options);
    session_take_name(session, options);
    session->client = xstrdup_or_null(options->client);
    session->policy_alias = xstrdup_or_null(options->policy_alias);
    session->labels = options->labels ? json_incref(options->labels) : json_object();
    session->env = json_incref(options->env);
    session->has_no_env = json_object_size(options->env) == 0;
    deadlines->rule = expiry_rule_of(options);
    deadlines->wakes_on_use = options->wakes_on_use;
    deadlines->resume_ttl_ms =
        options->resume_ttl_ms ? options->resume_ttl_ms : options->tightening.ttl_ms;
    deadlines->pause_limit_ms = options->pause_limit_ms;
    if (options->issues_token)
        session->token_keys = json_pack("{s:b}", session->owner.key_id, true);
}

static void session_take_policy(struct session *session, const struct policy *policy)
{
    const struct tightening *wanted = &session->application.wanted;

    copy_text(session->policy, sizeof session->policy, policy->name);
    session->limits = policy->limits;
    if (wanted->memory)
        session->limits.memory = wanted->memory;
    json_decref(session->allowed_imports);
    session->allowed_imports =
        json_incref(wanted->allowed_imports ? wanted->allowed_imports : policy->allowed_imports);
    session->audit_code = policy->audit_code;
}

static struct session *session_request(struct sessions *sessions, const struct caller *caller,
                                       const char *id, const struct session_options *options,
                                       struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(sessions->tenants, caller, options->policy, err);

    if (!policy || !options_check(options, err) ||
        !policy_permits(policy, &options->tightening, err))
        return NULL;
    struct session *session = session_new(sessions, id);
    session->owner = *caller;
    session_take_options(session, options);
    session_take_policy(session, policy);

    int64_t memory = session->limits.memory;
    if (tenants_allow_session(sessions->tenants, caller->tenant, memory, err))
        session->application.wait = pool_acquire(sessions->pool, caller->tenant, policy->name,
                                                 memory, lease_granted, session, err);
    session_count(session, 1);
    if (session->application.wait)
        return session;
    opening_abandon(session, err);
    return NULL;
}

/* As if it had asked just now, but in its old place in the queue. It is not counted meanwhile. */
static void session_reconsider(struct session *session)
{
    struct tenants *tenants = session->sessions->tenants;
    struct error err;
    const struct policy *policy =
        tenants_policy_for(tenants, &session->owner, session->policy, &err);
    bool is_allowed = policy && policy_permits(policy, &session->application.wanted, &err);

    if (is_allowed) {
        session_take_policy(session, policy);
        is_allowed =
            tenants_allow_session(tenants, session->owner.tenant, session->limits.memory, &err) &&
            pool_wait_revise(session->application.wait, session->limits.memory, &err);
    }
    session_count(session, 1);
    if (!is_allowed)
        pool_wait_refuse(session->application.wait, &err);
}

void sessions_reconsider(struct sessions *sessions)
{
    struct session *session;

    /* All at once, so that a lower quota turns away the latest to come. */
    for (session = sessions->table; session; session = session->hh.next) {
        if (session->state == SESSION_WAITING)
            session_count(session, -1);
    }
    for (session = sessions->table; session; session = session->hh.next) {
        if (session->state == SESSION_WAITING)
            session_reconsider(session);
    }
}

static struct session *session_by_name_or_new(struct sessions *sessions,
                                              const struct caller *caller, const char *id,
                                              const struct session_options *options,
                                              struct error *err)
{
    struct session *named = session_named(sessions, caller, options);

    if (!named)
        return session_request(sessions, caller, id, options, err);
    return options_check(options, err) && session_has_options(named, options, err) ? named : NULL;
}

static void existing_answered(evutil_socket_t fd, short what, void *arg)
{
    opening_answer(arg, NULL);
}

struct session_opening *session_open(struct sessions *sessions, const struct caller *caller,
                                     const struct session_options *options, session_done_fn *done,
                                     void *arg, struct error *err)
{
    struct token id =
        options->idempotency_key
            ? session_keyed_id(sessions, caller, options->idempotency_key, options->one_shot)
            : token_random(ID_DIGITS);
    struct session *session = session_lookup(sessions, id.text);

    if (!session)
        session = session_by_name_or_new(sessions, caller, id.text, options, err);
    if (!session)
        return NULL;
    struct session_opening *opening = xcalloc(1, sizeof *opening);
    *opening =
        (struct session_opening){.session = session_retain(session), .done = done, .arg = arg};
    TAILQ_INSERT_TAIL(&session->openings, opening, link);
    if (session_has_begun(session)) {
        opening->answer = evtimer_new(sessions->base, existing_answered, opening);
        event_schedule(opening->answer);
    }
    return opening;
}

void session_opening_cancel(struct session_opening *opening)
{
    struct session *session = session_retain(opening->session);

    opening_free(opening);
    if (!session_has_begun(session) && TAILQ_EMPTY(&session->openings))
        opening_abandon(session, NULL);
    session_release(session);
}
