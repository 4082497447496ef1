/* The original is saved once every copy has a sandbox, and at the pace of the slowest. */
#include "manager/session/fork.h"

#include "manager/session/arrival.h"

struct copy {
    struct fork *fork;
    struct source source;
    struct session_opening *opening; /* until it has begun */
    struct session *loading;         /* until it needs no more of the stream */
    struct session *begun;           /* retained */
    bool is_full;
};

struct fork {
    struct session *original;
    struct caller owner;
    struct fork_options options;
    struct save *save;
    struct later ask;
    size_t owed; /* what the original has sent, and some copy has yet to take */
    size_t count, ready_count, begun_count;
    fork_done_fn *done;
    void *arg;
    struct copy copies[];
};

static void fork_free(struct fork *fork, bool keeps_copies)
{
    if (fork->save)
        save_free(fork->save);
    fork->save = NULL;
    for (struct copy *copy = fork->copies; copy < fork->copies + fork->count; copy++) {
        if (copy->opening)
            session_opening_cancel(copy->opening);
        if (copy->begun && !keeps_copies)
            session_finish(copy->begun, END_DELETED, "the fork that made it did not finish", NULL);
        if (copy->begun)
            session_release(copy->begun);
    }
    later_cancel(fork->original->sessions, &fork->ask);
    session_release(fork->original);
    free(fork);
}

void fork_cancel(struct fork *fork)
{
    fork_free(fork, false);
}

static void fork_finish(struct fork *fork, const struct error *err)
{
    struct session *copies[MOST_FORKS];
    size_t count = err ? 0 : fork->count;
    json_t *ids = json_array();
    fork_done_fn *done = fork->done;
    void *arg = fork->arg;

    for (size_t i = 0; i < count; i++) {
        copies[i] = fork->copies[i].begun; /* the table keeps it */
        json_array_append_new(ids, json_string(copies[i]->id));
    }
    session_audit(fork->original, fork->owner.key_id, "session.fork",
                  err ? error_code(err->kind) : "ok", json_pack("{s:o}", "sessions", ids));
    fork_free(fork, !err);
    done(copies, count, err, arg);
}

static void fork_fail(const struct error *err, void *arg)
{
    fork_finish(arg, err);
}

static void stream_grant(struct fork *fork)
{
    for (size_t i = 0; i < fork->count; i++) {
        if (fork->copies[i].loading && fork->copies[i].is_full)
            return;
    }
    if (fork->save)
        save_grant(fork->save, fork->owed);
    fork->owed = 0;
}

static void stream_received(const char *bytes, size_t size, void *arg)
{
    struct fork *fork = arg;

    for (struct copy *copy = fork->copies; copy < fork->copies + fork->count; copy++) {
        if (copy->loading)
            copy->is_full = !arrival_load_write(copy->loading, bytes, size);
    }
    fork->owed += size;
    stream_grant(fork);
}

static void stream_ended(const struct save_report *report, void *arg)
{
    struct fork *fork = arg;

    save_free(fork->save);
    fork->save = NULL;
    for (size_t i = 0; i < fork->count; i++) {
        if (fork->copies[i].loading)
            arrival_load_end(fork->copies[i].loading);
    }
}

static void stream_ask(void *arg)
{
    save_ask(((struct fork *)arg)->save, NULL, NULL);
}

static void copy_ready(void *arg)
{
    const struct copy *copy = arg;
    struct fork *fork = copy->fork;

    if (++fork->ready_count == fork->count)
        later_schedule(fork->original->sessions, &fork->ask);
    arrival_load_begin(copy->loading, NULL);
}

static void copy_drained(void *arg)
{
    struct copy *copy = arg;

    copy->is_full = false;
    stream_grant(copy->fork);
}

static void copy_released(void *arg)
{
    struct copy *copy = arg;

    copy->loading = NULL;
    stream_grant(copy->fork);
}

static void copy_opened(struct session *session, const struct error *err, void *arg)
{
    struct copy *copy = arg;
    struct fork *fork = copy->fork;

    copy->opening = NULL;
    if (session)
        copy->begun = session_retain(session);
    if (err || ++fork->begun_count == fork->count)
        fork_finish(fork, err);
}

/* It borrows from the original. */
static struct session_options options_of_copy(const struct fork *fork)
{
    const struct session *original = fork->original;
    const struct deadlines *deadlines = &original->deadlines;
    int64_t ttl_ms = fork->options.ttl_ms
                         ? fork->options.ttl_ms
                         : MIN(deadlines->resume_ttl_ms, original->limits.lifetime_ms);

    return (struct session_options){
        .policy = original->policy,
        .policy_alias = original->policy_alias,
        .tightening = {.memory = original->wanted.memory,
                       .allowed_imports = original->wanted.allowed_imports,
                       .network = original->wanted.network,
                       .ttl_ms = ttl_ms},
        .labels = original->labels,
        .user = original->user,
        .pause_on_expiry = deadlines->rule == PAUSE_AT_TTL,
        .sleep_on_expiry = deadlines->rule == SLEEP_AT_TTL,
        .wakes_on_use = deadlines->wakes_on_use,
        .resume_ttl_ms = deadlines->resume_ttl_ms,
        .pause_limit_ms = deadlines->pause_limit_ms,
        .issues_token = fork->options.issues_token};
}

/* Only now that the original is awake, or its copies might take the last place from it. */
static void copies_open(void *arg)
{
    struct fork *fork = arg;
    struct session_options options = options_of_copy(fork);
    struct error err;

    for (struct copy *copy = fork->copies; copy < fork->copies + fork->count; copy++) {
        *copy =
            (struct copy){.fork = fork, .source = {copy_ready, copy_drained, copy_released, copy}};
        copy->opening = opening_from_source(fork->original->sessions, &fork->owner, &options,
                                            &copy->source, &copy->loading, copy_opened, copy, &err);
        if (!copy->opening) {
            fork_finish(fork, &err);
            return;
        }
    }
}

static bool copies_could_fit(const struct session *session, int64_t count, struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(session->sessions->tenants, &session->owner, session->policy, err);

    return policy &&
           (count < policy->max || error_set(err, ERR_LIMIT,
                                             "policy %s allows %lld sandboxes (pool.max), and the "
                                             "original needs one of them; ask for fewer copies",
                                             policy->name, (long long)policy->max));
}

struct fork *fork_start(struct session *session, const struct caller *caller,
                        const struct fork_options *options, fork_done_fn *done, void *arg,
                        struct error *err)
{
    static const struct save_handler handler = {copies_open, stream_received, stream_ended,
                                                fork_fail};
    size_t count = (size_t)options->count;

    if (!session_is_open_to(session, caller, err) ||
        !copies_could_fit(session, options->count, err) ||
        !session_prepare_use(session, caller, err))
        return NULL;
    struct fork *fork = xcalloc(1, sizeof *fork + count * sizeof *fork->copies);
    *fork = (struct fork){.original = session_retain(session),
                          .owner = *caller,
                          .options = *options,
                          .ask = {.run = stream_ask, .arg = fork},
                          .count = count,
                          .done = done,
                          .arg = arg};
    copy_text(fork->owner.tenant, sizeof fork->owner.tenant, session->owner.tenant);
    fork->save = save_new(session, SAVE_REQUESTED, &handler, fork);
    return fork;
}
