/* Admission where the engine places sandboxes itself. A waiter is admitted and a sandbox asked for,
 * and if no node takes that, the waiter is refused in the engine's words once its wait is over. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum { RETRY_AFTER_S = 5 };

/* Returns how many of its slots are warm or on their way, for whoever comes. */
static int64_t slots_locate(struct subpool *subpool)
{
    bool was_short = subpool->shortage.kind != 0;
    int64_t supply = subpool->counts[SLOT_WARM];
    struct slot *slot;

    subpool->shortage.kind = 0;
    if (subpool->counts[SLOT_STARTING] + subpool->counts[SLOT_PREPARING] == 0)
        return supply;
    TAILQ_FOREACH(slot, &subpool->slots, link) {
        if (slot->state != SLOT_STARTING && slot->state != SLOT_PREPARING)
            continue;
        const char *shortage = sandbox_place(slot->box).shortage;
        slot_set_unplaced(slot, shortage != NULL);
        supply += !shortage && slot->state == SLOT_STARTING;
        if (shortage)
            error_set(&subpool->shortage, ERR_LIMIT,
                      "%s has no place for a sandbox of policy %s (%.500s); end a session or try "
                      "again shortly",
                      subpool->pool->engine->name, subpool->name, shortage);
    }
    subpool->shortage.retry_after_s = RETRY_AFTER_S;
    if (subpool->shortage.kind && !was_short)
        log_warn("pool.no_place", "policy", subpool->name, "problem", subpool->shortage.text);
    return supply;
}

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
        int64_t supply = slots_locate(subpool);
        if (subpool->shortage.kind)
            waiters_refuse(subpool, supply);
    }
}
