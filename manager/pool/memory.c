/* The host's memory, for admission. Reserving every limit would fit a handful of sessions, and
 * reserving nothing invites the host's OOM killer. So limits may total a multiple of the host's
 * memory, for as long as the host really has some to spare. */
#include "manager/pool/internal.h"

static const int64_t vast = INT64_MAX / 2;

int64_t memory_of_host(const struct pool *pool)
{
    return pool->options.host_memory ? pool->options.host_memory : pool_capacity(pool).memory;
}

bool memory_is_budgeted(const struct pool *pool)
{
    return memory_of_host(pool) > 0;
}

int64_t memory_budget(const struct pool *pool)
{
    return memory_is_budgeted(pool)
               ? (int64_t)((double)memory_of_host(pool) * pool->options.overcommit)
               : vast;
}

int64_t memory_available(const struct pool *pool)
{
    return pool_capacity(pool).memory_available;
}

int64_t memory_above_floor(const struct pool *pool)
{
    struct engine_capacity capacity = pool_capacity(pool);

    return capacity.memory > 0 ? capacity.memory_available - pool->options.memory_floor : vast;
}

int64_t memory_spare(const struct pool *pool)
{
    int64_t unclaimed = memory_budget(pool) - pool->committed;
    const struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        const struct slot *warm = slot_first(subpool, SLOT_WARM);
        if (warm) /* those that are promised to a waiter are in `committed` */
            unclaimed -= MAX(subpool->counts[SLOT_WARM] - subpool->admitted, 0) *
                         sandbox_baseline(warm->box)->memory_bytes;
    }
    return MIN(unclaimed, memory_above_floor(pool));
}
