/* The life of a sandbox in the pool, and how many each policy should have. */
#include "common/log.h"
#include "common/tokens.h"
#include "manager/pool/internal.h"

enum {
    FIRST_BACKOFF_MS = 500,
    LONGEST_BACKOFF_MS = 60000,
    /* A warm sandbox that dies this young counts as a failed start. */
    INFANCY_MS = 1000,
    /* How long refill yields the CPU to a new session's first cell, while others are warm. */
    FIRST_CELL_MS = 250,
    /* A removal that takes longer than this no longer holds up the next. */
    REMOVAL_TURN_MS = 2000,
};

/* Refill leaves this much spare, so that it does not make what it must then evict. */
static const int64_t refill_margin = 256 * MIB;

void slot_set_state(struct pool_lease *slot, enum slot_state state)
{
    slot->group->counts[slot->state]--;
    slot->group->counts[slot->state = state]++;
    event_schedule(slot->group->pool->balance);
}

struct pool_lease *slot_first(const struct group *group, enum slot_state state)
{
    struct pool_lease *slot;

    if (group->counts[state] == 0)
        return NULL;
    TAILQ_FOREACH(slot, &group->slots, link) {
        if (slot->state == state)
            break;
    }
    return slot;
}

void slot_free(struct pool_lease *slot)
{
    TAILQ_REMOVE(&slot->group->slots, slot, link);
    slot->group->counts[slot->state]--;
    sandbox_free(slot->box);
    policy_release(slot->policy);
    free(slot);
}

static void slot_removed(void *arg)
{
    struct pool_lease *slot = arg;

    event_schedule(slot->group->pool->balance);
    slot_free(slot);
}

static bool slot_is_coming_up(const struct pool_lease *slot)
{
    return slot->policy && !slot->warm_since_ms && slot->state != SLOT_REMOVING;
}

void slot_remove(struct pool_lease *slot)
{
    struct pool *pool = slot->group->pool;

    pool->starting -= slot_is_coming_up(slot);
    pool->committed -= slot->cost;
    slot->cost = 0;
    slot->wait = NULL;
    slot_set_state(slot, SLOT_REMOVING);
    sandbox_close(slot->box, NULL);
}

int group_discard_unleased(struct group *group)
{
    struct pool_lease *slot;
    int warm = (int)group->counts[SLOT_WARM];

    TAILQ_FOREACH(slot, &group->slots, link) {
        if (slot->state == SLOT_WARM || slot->state == SLOT_STARTING)
            slot_remove(slot);
    }
    return warm;
}

static void slot_attached(void *arg)
{
    struct pool_lease *slot = arg;
    struct group *group = slot->group;
    const char *problem = sandbox_baseline(slot->box)->problem;

    group->pool->starting--;
    slot->warm_since_ms = monotonic_ms();
    group->failures = 0;
    group->retry_at_ms = 0;
    group->has_started_one = true;
    if (*problem && !equal(problem, group->preload_problem))
        log_warn("pool.preload_failed", "policy", group->name, "problem", problem);
    copy_text(group->preload_problem, sizeof group->preload_problem, problem);
    if (*sandbox_baseline(slot->box)->snapshot_problem)
        snapshot_distrust(group->snapshot, sandbox_baseline(slot->box)->snapshot_problem);
    if (slot->wait)
        wait_finish(slot->wait, slot, NULL);
    else
        slot_set_state(slot, SLOT_WARM);
}

/* The first failure is retried at once. After that, one start at a time, ever more slowly. */
static void group_note_failure(struct group *group, const struct error *why)
{
    int64_t backoff_ms = (int64_t)FIRST_BACKOFF_MS << MIN(group->failures, 10);

    error_set(&group->failure, ERR_UNAVAILABLE,
              "a sandbox of policy %s could not start: %s; `agentctl doctor` checks the host",
              group->name, why->text);
    group->retry_at_ms =
        group->failures++ ? monotonic_ms() + MIN(backoff_ms, LONGEST_BACKOFF_MS) : 0;
    log_error("pool.start_failed", "policy", group->name, "problem", why->text);
    monitor_suspect_engine(group->pool);
}

static void slot_ended(enum sandbox_fate fate, const struct error *why, void *arg)
{
    struct pool_lease *slot = arg;
    struct error err;

    if (slot->wait) {
        error_set(&err, ERR_UNAVAILABLE, "the sandbox could not start: %s", why->text);
        wait_finish(slot->wait, NULL, &err);
        return;
    }
    if (fate == SANDBOX_FAILED_TO_START ||
        (fate != SANDBOX_KILLED && monotonic_ms() - slot->warm_since_ms < INFANCY_MS))
        group_note_failure(slot->group, why);
    else
        log_warn("pool.warm_lost", "policy", slot->group->name, "why", why->text);
    if (fate != SANDBOX_FAILED_TO_START && slot->group->failures > 0) /* its start had reset them */
        slot->group->retry_at_ms = monotonic_ms() + 10 * FIRST_BACKOFF_MS;
    slot_remove(slot);
}

/* Nobody's work is in it, so it is not worth waiting for. */
static void slot_detached(void *arg)
{
    struct pool_lease *slot = arg;
    struct error why;

    error_set(&why, ERR_UNAVAILABLE, "the connection to it was lost");
    monitor_suspect_engine(slot->group->pool);
    slot_ended(SANDBOX_KILLED, &why, slot);
}

static struct pool_lease *slot_new(struct group *group, enum slot_state state)
{
    struct pool_lease *slot = xcalloc(1, sizeof *slot);

    *slot = (struct pool_lease){.group = group, .state = state};
    TAILQ_INSERT_TAIL(&group->slots, slot, link);
    group->counts[state]++;
    return slot;
}

struct pool_lease *slot_start(struct group *group, struct policy *policy, enum slot_state state)
{
    static const struct sandbox_handler handler = {slot_attached, slot_detached, slot_ended};
    struct pool *pool = group->pool;
    struct pool_lease *slot = slot_new(group, state);
    /* Named before it is made, so that a create which is never answered can still be undone. */
    scoped_free char *name = xasprintf("paddock-%s-%s", group->name, token_random(12).text);
    struct container_spec spec = {.name = name,
                                  .instance = pool->instance,
                                  .image_id = group->image_id,
                                  .policy = policy,
                                  .snapshot = snapshot_volume(group->snapshot)};

    slot->policy = policy_retain(policy);
    slot->box = sandbox_create(pool->base, pool->engine, &spec, &handler, slot);
    pool->starting++;
    return slot;
}

struct pool_lease *pool_adopt(struct pool *pool, const char *policy, const char *container,
                              int64_t memory, const struct sandbox_handler *handler, void *arg)
{
    struct pool_lease *slot = slot_new(group_ensure(pool, policy), SLOT_LEASED);

    pool->committed += slot->cost = memory;
    slot->box = sandbox_adopt(pool->base, pool->engine, container, handler, arg);
    return slot;
}

bool group_has_room(const struct group *group)
{
    int64_t total = 0;

    for (int state = 0; state < SLOT_STATES; state++)
        total += group->counts[state];
    return total < group->policy->max;
}

/* The engine gains little from more starts at once than it has cores, give or take two. */
static int64_t most_starts(const struct pool *pool)
{
    return MIN(json_get_integer(pool->engine_info, "cpus", 1) + 2, 16);
}

bool group_can_start(const struct group *group)
{
    const struct pool *pool = group->pool;

    return group->policy && group->image_id && !pool->engine_problem.kind &&
           pool->starting < most_starts(pool) && group_has_room(group) &&
           monotonic_ms() >= group->retry_at_ms &&
           (group->counts[SLOT_STARTING] == 0 || (group->has_started_one && !group->failures));
}

/* Counts the removals under way, and returns the slot that is next; or NULL. */
static struct pool_lease *removal_next(const struct pool *pool, int64_t *under_way)
{
    int64_t recent_ms = monotonic_ms() - REMOVAL_TURN_MS;
    struct pool_lease *slot, *next = NULL;
    const struct group *group;

    *under_way = 0;
    TAILQ_FOREACH(group, &pool->groups, link) {
        if (group->counts[SLOT_REMOVING] == 0)
            continue;
        TAILQ_FOREACH(slot, &group->slots, link) {
            if (slot->state != SLOT_REMOVING)
                continue;
            if (slot->removal_began_ms)
                *under_way += slot->removal_began_ms > recent_ms;
            else if (!next || group->waiting > next->group->waiting) /* they may need the room */
                next = slot;
        }
    }
    return next;
}

/* A few at a time, or a new sandbox would wait in the engine behind all of them. */
static int64_t most_removals(const struct pool *pool)
{
    return pool->stop_deadline_ms ? INT64_MAX : most_starts(pool) / 2;
}

bool pool_removal_would_wait(const struct pool *pool)
{
    int64_t under_way;

    return removal_next(pool, &under_way) || under_way >= most_removals(pool);
}

void removals_advance(struct pool *pool)
{
    for (;;) {
        int64_t under_way;
        struct pool_lease *slot = removal_next(pool, &under_way);
        if (!slot || under_way >= most_removals(pool))
            return;
        slot->removal_began_ms = monotonic_ms();
        sandbox_remove(slot->box, slot_removed, slot);
    }
}

static int64_t group_supply(const struct group *group)
{
    return group->counts[SLOT_WARM] + group->counts[SLOT_STARTING];
}

static int64_t group_demand(const struct group *group)
{
    return group->admitted - group->admitted_custom;
}

/* Takes one step towards the group's warm target. */
static bool group_refill(struct group *group)
{
    struct pool *pool = group->pool;
    int64_t target = group_demand(group) + (group->policy ? group->policy->warm : 0);
    int64_t quiet_in_ms = pool->last_lease_ms + FIRST_CELL_MS - monotonic_ms();

    if (group->counts[SLOT_WARM] > group_demand(group) &&
        (group->counts[SLOT_WARM] > target || memory_spare(pool) < 0)) {
        slot_remove(slot_first(group, SLOT_WARM));
        return false;
    }
    /* Half of the starts are kept for waiters. Importing would only slow a snapshot down. */
    if (snapshot_is_being_made(group->snapshot) || group_supply(group) >= target ||
        group->admitted_custom > 0 || !group_can_start(group) ||
        pool->starting >= most_starts(pool) / 2 || memory_spare(pool) < refill_margin)
        return false;
    if (quiet_in_ms > 0 && group->counts[SLOT_WARM] * 2 >= group->policy->warm) {
        timer_start(pool->balance, quiet_in_ms);
        return false;
    }
    slot_start(group, group->policy, SLOT_STARTING);
    return true;
}

/* Waiters come first, and policies take turns. */
void groups_refill(struct pool *pool)
{
    struct group *group;

    for (bool progress = true; progress;) {
        struct group *neediest = NULL;
        TAILQ_FOREACH(group, &pool->groups, link) {
            if (group_supply(group) < group_demand(group) && group_can_start(group) &&
                (!neediest || group->counts[SLOT_STARTING] < neediest->counts[SLOT_STARTING]))
                neediest = group;
        }
        if ((progress = neediest != NULL))
            slot_start(neediest, neediest->policy, SLOT_STARTING);
    }
    for (bool progress = true; progress;) {
        progress = false;
        TAILQ_FOREACH(group, &pool->groups, link)
            progress |= group_refill(group);
    }
}

struct sandbox *pool_lease_sandbox(const struct pool_lease *lease)
{
    return lease->box;
}

const struct policy *pool_lease_policy(const struct pool_lease *lease)
{
    return lease->policy;
}

bool pool_lease_was_warm(const struct pool_lease *lease)
{
    return lease->was_warm;
}

void pool_release(struct pool_lease *lease)
{
    slot_remove(lease);
}
