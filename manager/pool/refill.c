/* How many sandboxes each policy should have, and when to start the missing ones. */
#include "manager/pool/internal.h"

/* How long refill yields the CPU to a new session's first cell, while others are warm. */
enum { FIRST_CELL_MS = 250 };

/* Refill leaves this much spare, so that it does not make what it must then evict. */
static const int64_t refill_margin = 256 * MIB;

static int64_t subpool_supply(const struct subpool *subpool)
{
    return subpool->counts[SLOT_WARM] + subpool->counts[SLOT_STARTING];
}

static int64_t subpool_demand(const struct subpool *subpool)
{
    return subpool->admitted - subpool->admitted_custom;
}

/* One that waits for a node makes a cluster grow, so it goes as soon as nobody needs it. */
static void unplaced_surplus_remove(struct subpool *subpool, int64_t target)
{
    struct slot *slot, *next;

    TAILQ_FOREACH_REMOVING(slot, next, &subpool->slots[SLOT_STARTING], link) {
        if (slot->is_unplaced && subpool_supply(subpool) > target)
            slot_remove(slot);
    }
}

/* Takes one step towards the warm target. True if that was a start. */
static bool subpool_refill(struct subpool *subpool)
{
    struct pool *pool = subpool->pool;
    int64_t warm_target = subpool->policy ? subpool->policy->warm : 0;
    int64_t target = subpool_demand(subpool) + warm_target;
    int64_t quiet_in_ms = pool->last_lease_ms + FIRST_CELL_MS - monotonic_ms();

    unplaced_surplus_remove(subpool, target);
    if (subpool->counts[SLOT_WARM] > subpool_demand(subpool) &&
        (subpool->counts[SLOT_WARM] > target || memory_spare(pool) < 0)) {
        slot_remove(slot_first(subpool, SLOT_WARM));
        return false;
    }
    /* Half of the concurrent starts are kept for waiters. While a snapshot is being made, sandboxes
     * that import would only compete with it for the CPU. */
    if (subpool_awaits_snapshot(subpool) || subpool_supply(subpool) >= target ||
        subpool->admitted_custom > 0 || !subpool_can_start(subpool) ||
        pool->starting >= pool_capacity(pool).concurrent_starts / 2 ||
        memory_spare(pool) < refill_margin)
        return false;
    if (quiet_in_ms > 0 && subpool->counts[SLOT_WARM] * 2 >= warm_target) {
        timer_start(pool->balance, quiet_in_ms);
        return false;
    }
    slot_start(subpool, subpool->policy, SLOT_STARTING);
    return true;
}

/* Of those that lack a sandbox for a waiter, the one with the fewest on their way; or NULL. */
static struct subpool *subpool_neediest(const struct pool *pool)
{
    struct subpool *subpool, *neediest = NULL;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (subpool_supply(subpool) < subpool_demand(subpool) && subpool_can_start(subpool) &&
            (!neediest || subpool->counts[SLOT_STARTING] < neediest->counts[SLOT_STARTING]))
            neediest = subpool;
    }
    return neediest;
}

/* Waiters come first, and policies take turns. */
void refill_advance(struct pool *pool)
{
    struct subpool *subpool;

    for (subpool = subpool_neediest(pool); subpool; subpool = subpool_neediest(pool))
        slot_start(subpool, subpool->policy, SLOT_STARTING);
    for (bool progress = true; progress;) {
        progress = false;
        TAILQ_FOREACH(subpool, &pool->subpools, link)
            progress |= subpool_refill(subpool);
    }
}
