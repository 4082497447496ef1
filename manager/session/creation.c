/* A new session, from its options until it runs, and the requests that wait for it. */
#include "common/log.h"
#include "manager/session/arrival.h"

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
static void session_abandon(struct session *session, const struct error *err)
{
    bool may_be_stored = session->state == SESSION_STORING;

    session_become(session, SESSION_ENDED);
    if (session->residence)
        residence_end(session, NULL);
    if (may_be_stored)
        session_unsave(session);
    if (err) {
        statistics_note_refusal(session->sessions->statistics, session->policy);
        session_audit(session, session->owner.key_id, "session.create", error_code(err->kind),
                      json_pack("{s:s}", "message", err->text));
    }
    session_forget(session);
    openings_answer(session, err);
}

static void arrival_concluded(struct session *session, const struct error *err)
{
    if (session->state != SESSION_RUNNING) {
        session_abandon(session, err);
        return;
    }
    session_add_usage(session, &(struct usage){.sessions = 1});
    session_audit(session, session->owner.key_id, "session.create", "ok",
                  json_pack("{s:I,s:b,s:s*}", "memory_bytes", (json_int_t)session->limits.memory,
                            "one_shot", session->kind != KIND_LASTING, "checkpoint",
                            session->origin));
    openings_answer(session, NULL);
    log_info("session.started", "session", session->id, "tenant", session->owner.tenant, "policy",
             session->policy, "container", session->container);
}

static enum session_kind kind_of(const struct session_options *options)
{
    if (!options->one_shot)
        return KIND_LASTING;
    return options->idempotency_key ? KIND_KEYED_RUN : KIND_PASSING_RUN;
}

static enum expiry_rule expiry_rule_of(const struct session_options *options)
{
    if (options->sleep_on_expiry)
        return SLEEP_AT_TTL;
    if (options->pause_on_expiry)
        return PAUSE_AT_TTL;
    return options->one_shot || options->tightening.ttl_ms > 0 ? END_AT_TTL : END_WHEN_IDLE;
}

static void session_take_options(struct session *session, const struct session_options *options)
{
    struct deadlines *deadlines = &session->deadlines;

    session->wanted = options->tightening;
    json_incref(options->tightening.allowed_imports);
    json_incref(options->tightening.network);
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
    if (options->has_public_previews)
        session->previews.public_ports =
            json_pack("{s:{s:s}}", EVERY_PORT, "key", session->owner.key_id);
    if (options->issues_token)
        session->token_keys = json_pack("{s:b}", session->owner.key_id, true);
}

static bool policy_permits_saving(const struct policy *policy, const struct session *session,
                                  struct error *err)
{
    if (session->name)
        return policy_permits_keeping(policy, "to have a name", err);
    if (session->origin)
        return policy_permits_keeping(policy, "and loaded to start from a checkpoint", err);
    return session->deadlines.rule != SLEEP_AT_TTL ||
           policy_permits_keeping(policy, "to pause without its memory", err);
}

static const struct policy *policy_for(struct session *session, const char *name, struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(session->sessions->tenants, &session->owner, name, err);

    return policy && policy_permits(policy, &session->wanted, err) &&
                   policy_permits_saving(policy, session, err)
               ? policy
               : NULL;
}

struct session *session_make(struct sessions *sessions, const struct caller *owner, const char *id,
                             const struct session_options *options)
{
    struct session *session = session_new(sessions, id);

    session->owner = *owner;
    session->application.concluded = arrival_concluded;
    session->application.until_ms = options->wait_until_ms;
    session_take_options(session, options);
    return session;
}

bool session_apply(struct session *session, const char *policy_name, struct error *err)
{
    const struct policy *policy = policy_for(session, policy_name, err);

    if (!policy) {
        arrival_fail(session, NULL);
        return false;
    }
    if (!arrival_apply(session, policy, err)) {
        arrival_fail(session, err);
        return false;
    }
    session_index(session);
    return true;
}

static void session_reconsider(struct session *session)
{
    struct error err;
    const struct policy *policy = session_has_begun(session)
                                      ? waking_policy(session, &err)
                                      : policy_for(session, session->policy, &err);

    arrival_reapply(session, policy, &err);
}

void arrivals_reconsider(struct sessions *sessions)
{
    struct session *session;

    /* All at once, so that a lower quota turns away the latest to come. */
    for (session = sessions->table; session; session = session->hh.next) {
        if (session->state == SESSION_WAITING)
            session_hold_quota(session, false);
    }
    for (session = sessions->table; session; session = session->hh.next) {
        if (session->state == SESSION_WAITING)
            session_reconsider(session);
    }
}

static void existing_answered(evutil_socket_t fd, short what, void *arg)
{
    opening_answer(arg, NULL);
}

struct session_opening *opening_new(struct session *session, session_done_fn *done, void *arg)
{
    struct session_opening *opening = xcalloc(1, sizeof *opening);

    *opening =
        (struct session_opening){.session = session_retain(session), .done = done, .arg = arg};
    TAILQ_INSERT_TAIL(&session->openings, opening, link);
    if (session_has_begun(session)) {
        opening->answer = evtimer_new(session->sessions->base, existing_answered, opening);
        event_schedule(opening->answer);
    }
    return opening;
}

struct session_opening *opening_from_source(struct sessions *sessions, const struct caller *owner,
                                            const struct session_options *options,
                                            const struct source *source, struct session **session,
                                            session_done_fn *done, void *arg, struct error *err)
{
    struct session *made = session_make(sessions, owner, token_random(ID_DIGITS).text, options);

    if (!session_apply(made, options->policy, err))
        return NULL;
    made->application.source = source;
    *session = made;
    return opening_new(made, done, arg);
}

void session_opening_cancel(struct session_opening *opening)
{
    struct session *session = session_retain(opening->session);

    opening_free(opening);
    if (!session_has_begun(session) && TAILQ_EMPTY(&session->openings))
        arrival_fail(session, NULL);
    session_release(session);
}
