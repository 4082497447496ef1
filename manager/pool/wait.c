/* What a waiter holds, and the ways in which its wait ends. */
#include "manager/pool/internal.h"

void wait_hold_place(struct pool_wait *wait, int64_t count)
{
    wait->subpool->admitted += count;
    wait->subpool->admitted_custom += wait->custom ? count : 0;
    wait->subpool->pool->committed += count * wait->memory;
}

int64_t wait_patience_ends_ms(const struct pool_wait *wait)
{
    return wait->until_ms ? wait->until_ms : wait->since_ms + wait->policy->wait_ms;
}

void wait_step_back(struct pool_wait *wait, enum wait_state state)
{
    if (wait->state == WAIT_ADMITTED)
        wait_hold_place(wait, -1);
    if (wait->slot)
        slot_remove(wait->slot);
    wait->slot = NULL;
    wait->state = state;
    event_schedule(wait->subpool->pool->balance);
}

void pool_wait_cancel(struct pool_wait *wait)
{
    wait_step_back(wait, WAIT_REFUSED);
    TAILQ_REMOVE(&wait->queue->waits, wait, link);
    wait->queue->length--;
    wait->subpool->waiting--;
    event_free(wait->deadline);
    policy_release(wait->policy);
    free(wait->refusal);
    free(wait);
}

void pool_wait_refuse(struct pool_wait *wait, const struct error *err)
{
    wait_step_back(wait, WAIT_REFUSED);
    wait->refusal = xrealloc(wait->refusal, sizeof *err);
    *wait->refusal = *err;
    event_schedule(wait->deadline);
}

void wait_finish(struct pool_wait *wait, struct slot *slot, const struct error *err)
{
    pool_ready_fn *ready = wait->ready;
    void *arg = wait->arg;
    struct pool_lease *lease = NULL;

    if (slot) {
        slot->wait = NULL;
        slot->subpool->pool->last_lease_ms = monotonic_ms();
        slot->subpool->pool->was_ready = true; /* a busy pool may never stop starting sandboxes */
        lease = slot_lease(slot, !wait->custom && slot->warm_since_ms <= wait->since_ms);
        wait->slot = NULL;
    }
    pool_wait_cancel(wait); /* first, because the callback may re-enter the pool */
    ready(lease, err, arg);
}

void wait_take_slot(struct pool_wait *wait, struct slot *slot)
{
    wait_hold_place(wait, -1);
    wait->subpool->pool->committed += wait->memory;
    slot->cost = wait->memory;
    slot->ticket = wait->ticket;
    wait->state = WAIT_PREPARING;
    wait->slot = slot;
    slot->wait = wait;
    slot_set_state(slot, SLOT_PREPARING);
}
