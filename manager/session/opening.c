/* From a request to a stored lease. Requests with one idempotency key wait for one session. */
#include "common/log.h"
#include "common/units.h"
#include "manager/session/internal.h"

enum { LARGEST_ENVIRONMENT = 96 * 1024, LARGEST_LABELS = 8 * 1024, MOST_IMPORTS = 256 };

/* After its cell's time is up, how long a one-shot run waits for its client to come back. */
enum { RETRY_WINDOW_MS = 60000 };

struct session_opening {
    struct session *session;
    session_done_fn *done;
    void *arg;
    struct event *answer; /* only if the session was there already */
    TAILQ_ENTRY(session_opening) link;
};

static bool strings_check(const json_t *object, const char *field, size_t limit, struct error *err)
{
    const char *name;
    json_t *value;

    if (object && !json_is_object(object))
        return error_set(err, ERR_INVALID, "%s must be an object of strings", field);
    json_object_foreach((json_t *)object, name, value) {
        if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value))
            return error_set(err, ERR_INVALID, "\"%.80s\" in %s must be a string with no NUL", name,
                             field);
    }
    return !object || json_dumpb(object, NULL, 0, JSON_COMPACT) <= limit ||
           error_set(err, ERR_TOO_LARGE,
                     "%s is larger than the limit of %s; put the data in a file", field,
                     size_text((int64_t)limit).text);
}

bool environment_check(const json_t *env, const char *field, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach((json_t *)env, name, value) {
        if (!*name || strchr(name, '='))
            return error_set(err, ERR_INVALID,
                             "a variable's name in %s cannot be empty or hold \"=\"", field);
    }
    return strings_check(env, field, LARGEST_ENVIRONMENT, err);
}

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

    if (session->wait)
        pool_wait_cancel(session->wait);
    if (session->lease) {
        pool_release(session->lease);
        store_submit(sessions->store, SESSION_DELETE, json_pack("{s:s}", "id", session->id), NULL,
                     NULL);
    }
    session->wait = NULL;
    session->lease = NULL;
    session->state = SESSION_ENDED;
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
    session->state = SESSION_LIVE;
    session_arm(session);
    usage_add(session->sessions->tenants, session->owner.tenant, &(struct usage){.sessions = 1});
    session_audit(session, session->owner.key_id, "session.create", "ok",
                  json_pack("{s:I,s:b}", "memory_bytes", (json_int_t)session->limits.memory,
                            "one_shot", session->one_shot));
    openings_answer(session, NULL);
    log_info("session.started", "session", session->id, "tenant", session->owner.tenant, "policy",
             session->policy, "container", session->container);
}

static int64_t first_ttl_ms(const struct session *session)
{
    const struct tightening *wanted = &session->wanted;
    const struct limits *limits = &session->limits;

    if (!session->one_shot)
        return wanted->ttl_ms ? wanted->ttl_ms : limits->lifetime_ms;
    return MIN((wanted->timeout_ms ? wanted->timeout_ms : limits->execution_ms) + RETRY_WINDOW_MS,
               limits->lifetime_ms);
}

static void lease_granted(struct pool_lease *lease, const struct error *err, void *arg)
{
    struct session *session = arg;

    session->wait = NULL;
    if (err) {
        opening_abandon(session, err);
        return;
    }
    struct sandbox *box = pool_lease_sandbox(lease);
    session->lease = lease;
    session->state = SESSION_STORING;
    session->synchronised = true;
    session->limits.workspace = pool_lease_policy(lease)->limits.workspace;
    session->datasets = policy_dataset_paths(pool_lease_policy(lease));
    session->cpu_us = sandbox_baseline(box)->cpu_us;
    session->active_ms = monotonic_ms();
    session_clock_start(session);
    session->created_ms = session_now_ms(session);
    session->expires_ms = session->created_ms + first_ttl_ms(session);
    copy_text(session->container, sizeof session->container, sandbox_name(box));
    sandbox_set_handler(box, &session_sandbox_handler, session);
    session_send_terms(session);
    statistics_note_lease(session->sessions->statistics, session->policy,
                          pool_lease_was_warm(lease), session->active_ms - session->asked_ms);

    session_retain(session);
    if (session_is_ephemeral(session))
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

static bool options_check(const struct policy *policy, const struct session_options *options,
                          struct error *err)
{
    if (json_array_size(options->tightening.allowed_imports) > MOST_IMPORTS)
        return error_set(err, ERR_INVALID, "allowed_imports may name at most %d modules",
                         MOST_IMPORTS);
    return policy_permits(policy, &options->tightening, err) &&
           environment_check(options->env, "env", err) &&
           strings_check(options->labels, "labels", LARGEST_LABELS, err);
}

static void session_take_options(struct session *session, const struct session_options *options)
{
    session->wanted = options->tightening;
    json_incref(session->wanted.allowed_imports);
    session->has_ttl = options->one_shot || session->wanted.ttl_ms > 0;
    session->labels = options->labels ? json_incref(options->labels) : json_object();
    session->env = json_incref(options->env);
    session->has_no_env = json_object_size(options->env) == 0;
    session->door_notes = json_incref(options->door_notes);
    session->one_shot = options->one_shot;
    session->keyed = options->idempotency_key != NULL;
    session->pause_on_expiry = options->pause_on_expiry;
    session->pause_limit_ms = options->pause_limit_ms;
    if (options->issues_token)
        session->token_keys = json_pack("{s:b}", session->owner.key_id, true);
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
}

static struct session *session_request(struct sessions *sessions, const struct caller *caller,
                                       const char *id, const struct session_options *options,
                                       struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(sessions->tenants, caller, options->policy, err);

    if (!policy || !options_check(policy, options, err))
        return NULL;
    struct session *session = session_new(sessions, id);
    session->owner = *caller;
    session_take_options(session, options);
    session_take_policy(session, policy);

    int64_t memory = session->limits.memory;
    if (tenants_allow_session(sessions->tenants, caller->tenant, memory, err))
        session->wait = pool_acquire(sessions->pool, caller->tenant, policy->name, memory,
                                     lease_granted, session, err);
    session_count(session, 1);
    if (session->wait)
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
    bool is_allowed = policy && policy_permits(policy, &session->wanted, &err);

    if (is_allowed) {
        session_take_policy(session, policy);
        is_allowed =
            tenants_allow_session(tenants, session->owner.tenant, session->limits.memory, &err) &&
            pool_wait_revise(session->wait, session->limits.memory, &err);
    }
    session_count(session, 1);
    if (!is_allowed)
        pool_wait_refuse(session->wait, &err);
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

    if (!session && !(session = session_request(sessions, caller, id.text, options, err)))
        return NULL;
    struct session_opening *opening = xcalloc(1, sizeof *opening);
    *opening =
        (struct session_opening){.session = session_retain(session), .done = done, .arg = arg};
    TAILQ_INSERT_TAIL(&session->openings, opening, link);
    if (session->state >= SESSION_LIVE) {
        opening->answer = evtimer_new(sessions->base, existing_answered, opening);
        event_schedule(opening->answer);
    }
    return opening;
}

void session_opening_cancel(struct session_opening *opening)
{
    struct session *session = session_retain(opening->session);

    opening_free(opening);
    if (session->state < SESSION_LIVE && TAILQ_EMPTY(&session->openings))
        opening_abandon(session, NULL);
    session_release(session);
}
