/* Admission where the engine places sandboxes itself. A waiter is admitted and a sandbox asked for,
 * and if no node takes that, the waiter is refused in the engine's words once its wait is over. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum { RETRY_AFTER_S = 5 };

/* Returns how many of them have a place. */
static int64_t slots_locate(struct subpool *subpool, enum slot_state state)
{
    int64_t placed = 0;
    struct slot *slot;

    TAILQ_FOREACH(slot, &subpool->slots[state], link) {
        const char *shortage = sandbox_place(slot->box).shortage;
        slot_set_unplaced(slot, shortage != NULL);
        placed += !shortage;
        if (shortage)
            error_set(
                &subpool->shortage, ERR_LIMIT,
                "%s has no place for a sandbox of policy %s (%.500s); if it is only full, try "
                "again shortly, and otherwise correct the policy",
                subpool->pool->engine->name, subpool->name, shortage);
    }
    return placed;
}

/* The first `supply` of those that can take any sandbox will get one. */
static void waiters_refuse(struct subpool *subpool, int64_t supply)
{
    struct pool_wait *wait;
    const struct queue *queue;

    TAILQ_FOREACH(queue, &subpool->pool->queues, link) {
        TAILQ_FOREACH(wait, &queue->waits, link) {
            if (wait->subpool != subpool || wait->state == WAIT_QUEUED ||
                wait->state == WAIT_REFUSED)
                continue;
            if (wait->slot ? !wait->slot->is_unplaced : !wait->custom && supply-- > 0)
                continue;
            if (monotonic_ms() >= wait_patience_ends_ms(wait))
                pool_wait_refuse(wait, &subpool->shortage);
            else /* its time for a start has not begun */
                timer_start(wait->deadline, pool_start_wait_ms(subpool->pool));
        }
    }
}

void shortages_tick(struct pool *pool)
{
    struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        bool was_short = subpool->shortage.kind != 0;
        subpool->shortage.kind = 0;
        slots_locate(subpool, SLOT_PREPARING);
        int64_t supply = slots_locate(subpool, SLOT_STARTING) + subpool->counts[SLOT_WARM];
        if (!subpool->shortage.kind)
            continue;
        if (!was_short)
            log_warn("pool.no_place", "policy", subpool->name, "problem", subpool->shortage.text);
        subpool->shortage.retry_after_s = RETRY_AFTER_S;
        waiters_refuse(subpool, supply);
    }
}
