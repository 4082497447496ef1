/* A slot's states, and the counts that follow them. */
#include "manager/pool/internal.h"

struct slot *slot_new(struct subpool *subpool, enum slot_state state)
{
    struct slot *slot = xcalloc(1, sizeof *slot);

    *slot = (struct slot){.subpool = subpool, .state = state};
    TAILQ_INSERT_TAIL(&subpool->slots[state], slot, link);
    subpool->counts[state]++;
    return slot;
}

void slot_set_state(struct slot *slot, enum slot_state state)
{
    TAILQ_REMOVE(&slot->subpool->slots[slot->state], slot, link);
    slot->subpool->counts[slot->state]--;
    slot->state = state;
    TAILQ_INSERT_TAIL(&slot->subpool->slots[state], slot, link);
    slot->subpool->counts[state]++;
    event_schedule(slot->subpool->pool->balance);
}

struct slot *slot_first(const struct subpool *subpool, enum slot_state state)
{
    return TAILQ_FIRST(&subpool->slots[state]);
}

void slot_free(struct slot *slot)
{
    TAILQ_REMOVE(&slot->subpool->slots[slot->state], slot, link);
    slot->subpool->counts[slot->state]--;
    sandbox_free(slot->box);
    policy_release(slot->policy);
    free(slot);
}

static bool slot_is_coming_up(const struct slot *slot)
{
    return slot->policy && !slot->warm_since_ms && slot->state != SLOT_REMOVING &&
           !slot->is_unplaced;
}

/* Those that wait for a node must not use up the starts of policies that have room. */
void slot_set_unplaced(struct slot *slot, bool is_unplaced)
{
    slot->subpool->pool->starting -= slot_is_coming_up(slot);
    slot->is_unplaced = is_unplaced;
    slot->subpool->pool->starting += slot_is_coming_up(slot);
}

void slot_remove(struct slot *slot)
{
    struct pool *pool = slot->subpool->pool;

    pool->starting -= slot_is_coming_up(slot);
    pool->committed -= slot->cost;
    slot->cost = 0;
    slot->wait = NULL;
    slot_set_state(slot, SLOT_REMOVING);
    sandbox_close(slot->box, NULL);
}
