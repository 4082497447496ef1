/* Removes the containers of slots that are done with. */
#include "manager/pool/internal.h"

/* A removal that takes longer than this no longer holds up the next. */
enum { REMOVAL_TURN_MS = 2000 };

static void slot_removed(void *arg)
{
    struct slot *slot = arg;

    event_schedule(slot->subpool->pool->balance);
    slot_free(slot);
}

/* Counts the removals under way, and returns the slot that is next; or NULL. The policy with most
 * waiters goes first, since they may need the room. */
static struct slot *removal_next(const struct pool *pool, int64_t *under_way)
{
    int64_t recent_ms = monotonic_ms() - REMOVAL_TURN_MS;
    struct slot *slot, *next = NULL;
    const struct subpool *subpool;

    *under_way = 0;
    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        TAILQ_FOREACH(slot, &subpool->slots[SLOT_REMOVING], link) {
            if (slot->removal_began_ms)
                *under_way += slot->removal_began_ms > recent_ms;
            else if (!next || subpool->waiting > next->subpool->waiting)
                next = slot;
        }
    }
    return next;
}

/* A few at a time, or a new sandbox would wait in the engine behind all of them. */
static int64_t most_removals(const struct pool *pool)
{
    return pool->stop_deadline_ms ? INT64_MAX : pool_capacity(pool).concurrent_starts / 2;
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
        struct slot *slot = removal_next(pool, &under_way);
        if (!slot || under_way >= most_removals(pool))
            return;
        slot->removal_began_ms = monotonic_ms();
        sandbox_remove(slot->box, slot_removed, slot);
    }
}
