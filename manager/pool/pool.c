#include "manager/pool/internal.h"

enum { TICK_MS = 1000, STOP_WAIT_MS = 20000 };

struct group *group_find(const struct pool *pool, const char *name)
{
    struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        if (equal(group->name, name))
            break;
    }
    return group;
}

struct group *group_ensure(struct pool *pool, const char *name)
{
    struct group *group = group_find(pool, name);

    if (group)
        return group;
    group = xcalloc(1, sizeof *group);
    group->pool = pool;
    group->name = xstrdup(name);
    TAILQ_INIT(&group->slots);
    TAILQ_INSERT_TAIL(&pool->groups, group, link);
    return group;
}

void group_set_image(struct group *group, char *image_id)
{
    group_discard_unleased(group);
    snapshot_release(group->snapshot);
    group->snapshot = NULL;
    group->uses_snapshot = false;
    free(group->image_id);
    group->image_id = image_id;
}

static bool group_wants_snapshot(const struct group *group)
{
    return group->policy && group->policy->snapshot && !group->pool->options.no_snapshots;
}

/* A policy that keeps nothing warm gets its snapshot once somebody has used it. */
static void group_follow_snapshot(struct group *group)
{
    struct pool *pool = group->pool;

    if (!group->snapshot && group->image_id && group_wants_snapshot(group) &&
        !pool->engine_problem.kind && (group->policy->warm > 0 || group->has_started_one))
        group->snapshot =
            snapshot_obtain(pool->snapshots, group->policy, group->image_id, pool->engine_info);
    if (!snapshot_volume(group->snapshot)) {
        group->uses_snapshot = false;
    } else if (!group->uses_snapshot) {
        group->uses_snapshot = true;
        if (group->waiting == 0) /* else they are about to be taken */
            group_discard_unleased(group);
    }
}

static bool group_is_failing(const struct group *group)
{
    return group->failures > 1 && group->counts[SLOT_WARM] == 0;
}

bool group_is_usable(const struct group *group, struct error *err)
{
    const struct pool *pool = group->pool;

    if (pool->stop_deadline_ms)
        error_set(err, ERR_UNAVAILABLE, "the daemon is stopping; try again shortly");
    else if (!group->policy)
        error_set(err, ERR_INVALID, "policy %s was removed; use another", group->name);
    else if (pool->engine_problem.kind)
        *err = pool->engine_problem;
    else if (group->refusal.kind)
        *err = group->refusal;
    else if (group_is_failing(group) && monotonic_ms() < group->retry_at_ms)
        *err = group->failure;
    else
        return true;
    return false;
}

/* A failing group takes a request whenever its next try is due, but is not well until one works. */
static bool group_is_well(const struct group *group, struct error *err)
{
    if (!group_is_usable(group, err))
        return false;
    if (group_is_failing(group))
        *err = group->failure;
    return !group_is_failing(group);
}

static bool pool_has_unleased(const struct pool *pool)
{
    const struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        for (int state = 0; state < SLOT_STATES; state++) {
            if (state != SLOT_LEASED && group->counts[state] > 0)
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
    if (pool_has_unleased(pool) || snapshots_busy(pool->snapshots))
        return false;
    if (pool->swept_volumes)
        return true;
    pool->swept_volumes = true;
    snapshots_sweep(pool->snapshots);
    return false;
}

static void pool_balance(evutil_socket_t fd, short what, void *arg)
{
    struct pool *pool = arg;
    void (*stopped)(void *arg) = pool->stopped;
    struct group *group;

    queues_advance(pool);
    removals_advance(pool);
    if (!pool->stop_deadline_ms) {
        TAILQ_FOREACH(group, &pool->groups, link)
            group_follow_snapshot(group);
        groups_refill(pool);
    } else if (stopped && pool_has_stopped(pool)) {
        pool->stopped = NULL;
        stopped(pool->stopped_arg);
    }
}

static void snapshots_changed(void *arg)
{
    event_schedule(((struct pool *)arg)->balance);
}

static void pool_tick(evutil_socket_t fd, short what, void *arg)
{
    struct pool *pool = arg;

    if (pool->monitor && !pool->stop_deadline_ms)
        monitor_tick(pool);
    event_schedule(pool->balance);
    timer_start(pool->tick, TICK_MS);
}

struct pool *pool_new(struct event_base *base, struct engine *engine, json_t *engine_info,
                      const struct pool_options *options)
{
    struct pool *pool = xcalloc(1, sizeof *pool);

    *pool = (struct pool){.base = base,
                          .engine = engine,
                          .instance = xstrdup(options->instance),
                          .options = *options,
                          .was_ready = options->has_run_before,
                          .engine_info = json_incref(engine_info)};
    TAILQ_INIT(&pool->groups);
    TAILQ_INIT(&pool->queues);
    pool->balance = evtimer_new(base, pool_balance, pool);
    pool->snapshots = snapshots_new(base, engine, pool->instance, snapshots_changed, pool);
    pool->tick = evtimer_new(base, pool_tick, pool);
    timer_start(pool->tick, TICK_MS);
    return pool;
}

static void group_set_policy(struct group *group, struct policy *policy)
{
    if (!policy || !group->policy || !policy_same_container(policy, group->policy)) {
        group_set_image(group, NULL);
        group->refusal.kind = 0;
    }
    policy_release(group->policy);
    group->policy = policy ? policy_retain(policy) : NULL;
    group->failures = 0;
    group->retry_at_ms = 0;
    monitor_resolve_image(group);
}

void pool_configure(struct pool *pool, const struct config *config)
{
    struct group *group;

    for (size_t i = 0; i < config->policy_count; i++)
        group_ensure(pool, config->policies[i]->name);
    TAILQ_FOREACH(group, &pool->groups, link)
        group_set_policy(group, config_policy(config, group->name));
    if (!pool->monitor)
        monitor_start(pool);
    event_schedule(pool->balance);
}

void pool_stop(struct pool *pool, void (*stopped)(void *arg), void *arg)
{
    struct group *group;

    pool->stop_deadline_ms = monotonic_ms() + STOP_WAIT_MS;
    pool->stopped = stopped;
    pool->stopped_arg = arg;
    TAILQ_FOREACH(group, &pool->groups, link)
        group_set_image(group, NULL);
    event_schedule(pool->balance);
}

void pool_free(struct pool *pool)
{
    struct pool_lease *slot, *next_slot;
    struct group *group, *next_group;

    pool->engine->ops->free(pool->engine);
    TAILQ_FOREACH_REMOVING(group, next_group, &pool->groups, link) {
        TAILQ_FOREACH_REMOVING(slot, next_slot, &group->slots, link)
            slot_free(slot);
        policy_release(group->policy);
        free(group->name);
        free(group);
    }
    queues_free(pool);
    snapshots_free(pool->snapshots);
    event_free(pool->balance);
    event_free(pool->tick);
    json_decref(pool->engine_info);
    free(pool->monitor);
    free(pool->instance);
    free(pool);
}

int pool_drain(struct pool *pool, const char *policy)
{
    struct group *group = group_find(pool, policy);

    return group && group->policy ? group_discard_unleased(group) : -1;
}

bool pool_is_ready(struct pool *pool, struct error *err)
{
    const struct group *group;
    bool any_usable = false;
    struct error problem;

    err->kind = 0;
    TAILQ_FOREACH(group, &pool->groups, link) {
        if (!group->policy)
            continue;
        if (!group_is_well(group, &problem)) {
            if (!err->kind)
                *err = problem;
            continue;
        }
        /* Only a new installation waits for proof. A reload or a restart is no outage. */
        bool proven = group->has_started_one ||
                      (group->image_id && group->counts[SLOT_STARTING] + pool->starting == 0 &&
                       !group->failures && !snapshot_is_being_made(group->snapshot));
        if (!pool->was_ready && !proven)
            return error_set(err, ERR_UNAVAILABLE,
                             "the first sandboxes are still starting; try again shortly");
        any_usable = true;
    }
    pool->was_ready |= any_usable;
    return any_usable;
}

static json_t *group_describe_snapshot(const struct group *group)
{
    const char *reason = "it is made when the policy is first used";

    if (group->snapshot)
        reason = snapshot_explain(group->snapshot);
    else if (group->pool->options.no_snapshots)
        reason = "the daemon runs with --no-snapshots";
    else if (!group_wants_snapshot(group))
        reason = "the policy turns it off";
    return json_pack("{s:b,s:s}", "in_use", group->uses_snapshot, "reason", reason);
}

static json_t *group_describe(const struct group *group)
{
    const struct policy *policy = group->policy;
    const char *problem = *group->preload_problem ? group->preload_problem : NULL;
    struct error err;

    if (!group_is_well(group, &err))
        problem = err.text;
    return json_pack("{s:s,s:s,s:I,s:I,s:I,s:I,s:I,s:I,s:s?,s:o}", "policy", group->name, "image",
                     policy ? policy->image : "", "warm", (json_int_t)group->counts[SLOT_WARM],
                     "warm_target", (json_int_t)(policy ? policy->warm : 0), "starting",
                     (json_int_t)(group->counts[SLOT_STARTING] + group->counts[SLOT_PREPARING]),
                     "leased", (json_int_t)group->counts[SLOT_LEASED], "max",
                     (json_int_t)(policy ? policy->max : 0), "waiting", (json_int_t)group->waiting,
                     "problem", problem, "snapshot", group_describe_snapshot(group));
}

json_t *pool_describe(struct pool *pool)
{
    json_t *groups = json_array();
    const struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        if (group->policy || group->counts[SLOT_LEASED] > 0)
            json_array_append_new(groups, group_describe(group));
    }
    return json_pack("{s:s,s:{s:b,s:s,s:s?},s:{s:I,s:I,s:I,s:I},s:o}", "instance", pool->instance,
                     "engine", "ready", !pool->engine_problem.kind, "version",
                     json_get_text(pool->engine_info, "version", ""), "problem",
                     pool->engine_problem.kind ? pool->engine_problem.text : NULL, "memory",
                     "host_bytes", (json_int_t)memory_of_host(pool), "available_bytes",
                     (json_int_t)memory_available(pool), "committed_bytes",
                     (json_int_t)pool->committed, "budget_bytes", (json_int_t)memory_budget(pool),
                     "pools", groups);
}
