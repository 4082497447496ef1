#include "manager/pool/internal.h"

enum { TICK_MS = 1000, STOP_WAIT_MS = 20000 };

/* A session that has just ended keeps its lease until the last reading of its CPU time. */
static bool pool_has_more_to_remove(const struct pool *pool)
{
    const struct slot *slot;
    const struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        for (int state = 0; state < SLOT_STATES; state++) {
            if (state != SLOT_LEASED && subpool->counts[state] > 0)
                return true;
        }
        TAILQ_FOREACH(slot, &subpool->slots[SLOT_LEASED], link) {
            if (sandbox_is_being_measured(slot->box))
                return true;
        }
    }
    return false;
}

/* Containers go first, and then the volumes that they had mounted. */
static bool pool_has_stopped(struct pool *pool)
{
    if (pool->engine_problem.kind || monotonic_ms() >= pool->stop_deadline_ms)
        return true;
    if (pool_has_more_to_remove(pool) || snapshots_busy(pool->snapshots))
        return false;
    if (pool->swept_volumes)
        return true;
    pool->swept_volumes = true;
    snapshots_sweep(pool->snapshots);
    return !snapshots_busy(pool->snapshots);
}

static void pool_balance(evutil_socket_t fd, short what, void *arg)
{
    struct pool *pool = arg;
    void (*stopped)(void *arg) = pool->stopped;
    struct subpool *subpool;

    queues_advance(pool);
    removals_advance(pool);
    if (!pool->stop_deadline_ms) {
        TAILQ_FOREACH(subpool, &pool->subpools, link)
            subpool_follow_snapshots(subpool);
        refill_advance(pool);
    } else if (stopped && pool_has_stopped(pool)) {
        pool->stopped = NULL;
        stopped(pool->stopped_arg);
    }
}

static void snapshots_changed(void *arg)
{
    event_schedule(((struct pool *)arg)->balance);
}

static void chores_run(struct pool *pool)
{
    health_tick(pool);
    if (pool->engine_problem.kind)
        return;
    images_tick(pool);
    shortages_tick(pool);
    sweep_tick(pool);
}

static void pool_tick(evutil_socket_t fd, short what, void *arg)
{
    struct pool *pool = arg;

    if (pool->is_configured && !pool->stop_deadline_ms)
        chores_run(pool);
    event_schedule(pool->balance);
    timer_start(pool->tick, TICK_MS);
}

struct pool *pool_new(struct event_base *base, struct engine *engine,
                      const struct pool_options *options)
{
    struct pool *pool = xcalloc(1, sizeof *pool);

    *pool = (struct pool){.base = base,
                          .engine = engine,
                          .instance = xstrdup(options->instance),
                          .options = *options,
                          .was_ready = options->has_run_before};
    TAILQ_INIT(&pool->subpools);
    TAILQ_INIT(&pool->queues);
    pool->balance = evtimer_new(base, pool_balance, pool);
    pool->snapshots = snapshots_new(base, engine, pool->instance, snapshots_changed, pool);
    pool->tick = evtimer_new(base, pool_tick, pool);
    timer_start(pool->tick, TICK_MS);
    return pool;
}

static void subpool_set_policy(struct subpool *subpool, struct policy *policy)
{
    if (!policy || !subpool->policy || !policy_same_container(policy, subpool->policy)) {
        subpool_set_image(subpool, NULL);
        subpool->refusal.kind = 0;
    }
    policy_release(subpool->policy);
    subpool->policy = policy ? policy_retain(policy) : NULL;
    subpool_forget_failures(subpool);
    image_resolve(subpool);
}

void pool_configure(struct pool *pool, const struct config *config)
{
    struct subpool *subpool;

    for (size_t i = 0; i < config->policy_count; i++)
        subpool_ensure(pool, config->policies[i]->name);
    TAILQ_FOREACH(subpool, &pool->subpools, link)
        subpool_set_policy(subpool, config_policy(config, subpool->name));
    if (!pool->is_configured) {
        pool->is_configured = true;
        chores_run(pool);
    }
    event_schedule(pool->balance);
}

void pool_stop(struct pool *pool, void (*stopped)(void *arg), void *arg)
{
    struct subpool *subpool;

    pool->stop_deadline_ms = monotonic_ms() + STOP_WAIT_MS;
    pool->stopped = stopped;
    pool->stopped_arg = arg;
    TAILQ_FOREACH(subpool, &pool->subpools, link)
        subpool_set_image(subpool, NULL);
    event_schedule(pool->balance);
}

void pool_free(struct pool *pool)
{
    struct slot *slot, *next_slot;
    struct subpool *subpool, *next_subpool;

    pool->engine->ops->free(pool->engine);
    TAILQ_FOREACH_REMOVING(subpool, next_subpool, &pool->subpools, link) {
        for (int state = 0; state < SLOT_STATES; state++) {
            TAILQ_FOREACH_REMOVING(slot, next_slot, &subpool->slots[state], link)
                slot_free(slot);
        }
        policy_release(subpool->policy);
        free(subpool->name);
        free(subpool);
    }
    queues_free(pool);
    snapshots_free(pool->snapshots);
    event_free(pool->balance);
    event_free(pool->tick);
    free(pool->instance);
    free(pool);
}

int pool_drain(struct pool *pool, const char *policy)
{
    struct subpool *subpool = subpool_find(pool, policy);

    return subpool && subpool->policy ? subpool_discard_unleased(subpool) : -1;
}

int64_t pool_usage_gap_ms(const struct pool *pool)
{
    return pool_capacity(pool).usage_gap_ms;
}

bool pool_is_ready(struct pool *pool, struct error *err)
{
    const struct subpool *subpool;
    bool any_usable = false;
    struct error problem;

    err->kind = 0;
    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (!subpool->policy)
            continue;
        if (!subpool_is_well(subpool, &problem)) {
            if (!err->kind)
                *err = problem;
            continue;
        }
        /* Only a new installation must first start a sandbox: a reload or a restart is no outage.
         */
        bool proven = subpool->has_started_one ||
                      (subpool->image_id && subpool->counts[SLOT_STARTING] + pool->starting == 0 &&
                       !subpool->failures && !subpool_awaits_snapshot(subpool));
        if (!pool->was_ready && !proven)
            return subpool_has_image(subpool, err) &&
                   error_set(err, ERR_UNAVAILABLE,
                             "the first sandboxes are still starting; try again shortly");
        any_usable = true;
    }
    pool->was_ready |= any_usable;
    return any_usable;
}
