/* Starting a sandbox, and what can happen to it until it is leased. */
#include "common/log.h"
#include "common/tokens.h"
#include "manager/pool/internal.h"

enum {
    FIRST_BACKOFF_MS = 500,
    LONGEST_BACKOFF_MS = 60000,
    /* A warm sandbox that dies this young counts as a failed start. */
    INFANCY_MS = 1000,
    EARLY_DEATH_BACKOFF_MS = 5000,
};

static void slot_attached(void *arg)
{
    struct slot *slot = arg;
    struct subpool *subpool = slot->subpool;
    const char *problem = sandbox_baseline(slot->box)->problem;

    slot_set_unplaced(slot, false);
    subpool->pool->starting--;
    slot->warm_since_ms = monotonic_ms();
    subpool_forget_failures(subpool);
    subpool->has_started_one = true;
    if (*problem && !equal(problem, subpool->preload_problem))
        log_warn("pool.preload_failed", "policy", subpool->name, "problem", problem);
    copy_text(subpool->preload_problem, sizeof subpool->preload_problem, problem);
    if (*sandbox_baseline(slot->box)->snapshot_problem)
        slot_distrust_snapshot(slot, sandbox_baseline(slot->box)->snapshot_problem);
    if (slot->wait)
        wait_finish(slot->wait, slot, NULL);
    else
        slot_set_state(slot, SLOT_WARM);
}

/* The first failure is retried at once. After that, one start at a time, ever more slowly. */
static void subpool_note_failure(struct subpool *subpool, const struct error *why)
{
    int64_t backoff_ms = (int64_t)FIRST_BACKOFF_MS << MIN(subpool->failures, 10);

    error_set(&subpool->failure, ERR_UNAVAILABLE,
              "a sandbox of policy %s could not start: %s; `agentctl doctor` checks the host",
              subpool->name, why->text);
    subpool->retry_at_ms =
        subpool->failures ? monotonic_ms() + MIN(backoff_ms, LONGEST_BACKOFF_MS) : 0;
    subpool->failures++;
    log_error("pool.start_failed", "policy", subpool->name, "problem", why->text);
    health_suspect_engine(subpool->pool);
}

static void slot_ended(enum sandbox_fate fate, const struct error *why, void *arg)
{
    struct slot *slot = arg;
    struct error err;

    if (slot->wait) {
        error_set(&err, ERR_UNAVAILABLE, "the sandbox could not start: %s", why->text);
        wait_finish(slot->wait, NULL, &err);
        return;
    }
    if (fate == SANDBOX_FAILED_TO_START ||
        (fate != SANDBOX_KILLED && monotonic_ms() - slot->warm_since_ms < INFANCY_MS))
        subpool_note_failure(slot->subpool, why);
    else
        log_warn("pool.warm_lost", "policy", slot->subpool->name, "why", why->text);
    /* Each good start clears the count of failures, so sandboxes that start and then die would
     * never back off. */
    if (fate != SANDBOX_FAILED_TO_START && slot->subpool->failures > 0)
        slot->subpool->retry_at_ms = monotonic_ms() + EARLY_DEATH_BACKOFF_MS;
    slot_remove(slot);
}

/* An unleased sandbox holds nobody's work, so it is replaced rather than reconnected. */
static void slot_detached(void *arg)
{
    struct slot *slot = arg;
    struct error why;

    error_set(&why, ERR_UNAVAILABLE, "the connection to it was lost");
    health_suspect_engine(slot->subpool->pool);
    slot_ended(SANDBOX_KILLED, &why, slot);
}

struct slot *slot_start(struct subpool *subpool, struct policy *policy, enum slot_state state)
{
    static const struct sandbox_handler handler = {slot_attached, slot_detached, slot_ended,
                                                   slot_choose_snapshot};
    struct pool *pool = subpool->pool;
    struct slot *slot = slot_new(subpool, state);
    /* Named before it is made, so that a launch which is never answered can still be undone. */
    scoped_free char *name = xasprintf("paddock-%s-%s", subpool->name, token_random(12).text);
    scoped_free char *volume = slot_snapshot_volume(slot);
    struct sandbox_spec spec = {.name = name,
                                .instance = pool->instance,
                                .image_id = subpool->image_id,
                                .policy = policy,
                                .snapshot = volume,
                                .awaits_snapshot = pool->engine->ops->locate != NULL,
                                .disk_floor = pool->options.disk_floor};

    slot->policy = policy_retain(policy);
    slot->box = sandbox_create(pool->base, pool->engine, &spec, &handler, slot);
    pool->starting++;
    return slot;
}
