/* The grant of one slot's sandbox to one session. */
#include "manager/pool/internal.h"

struct pool_lease *slot_lease(struct slot *slot, bool was_warm)
{
    slot->lease = (struct pool_lease){.slot = slot, .was_warm = was_warm};
    slot_set_state(slot, SLOT_LEASED);
    return &slot->lease;
}

struct pool_lease *pool_adopt(struct pool *pool, const char *policy, const char *container,
                              int64_t memory, const struct sandbox_handler *handler, void *arg)
{
    struct slot *slot = slot_new(subpool_ensure(pool, policy), SLOT_LEASED);

    slot->lease = (struct pool_lease){.slot = slot};
    slot->cost = memory;
    pool->committed += memory;
    slot->box = sandbox_adopt(pool->base, pool->engine, container, handler, arg);
    return &slot->lease;
}

struct sandbox *pool_lease_sandbox(const struct pool_lease *lease)
{
    return lease->slot->box;
}

const struct policy *pool_lease_policy(const struct pool_lease *lease)
{
    return lease->slot->policy;
}

bool pool_lease_was_warm(const struct pool_lease *lease)
{
    return lease->was_warm;
}

void pool_release(struct pool_lease *lease)
{
    slot_remove(lease->slot);
}
