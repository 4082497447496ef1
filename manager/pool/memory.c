/* The host's memory, for admission. Reserving every limit would fit a handful of sessions, and
 * reserving nothing invites the host's OOM killer. So limits may total a multiple of the host's
 * memory, for as long as the host really has some to spare. */
#include "common/paths.h"
#include "manager/pool/internal.h"

enum { READING_LASTS_MS = 250 };

int64_t memory_of_host(const struct pool *pool)
{
    return pool->options.host_memory ? pool->options.host_memory
                                     : json_get_integer(pool->engine_info, "memory_bytes", 0);
}

int64_t memory_budget(const struct pool *pool)
{
    return (int64_t)((double)memory_of_host(pool) * pool->options.overcommit);
}

int64_t memory_available(struct pool *pool)
{
    static const char field[] = "MemAvailable:";
    struct error ignored;

    if (pool->available_at_ms && monotonic_ms() - pool->available_at_ms < READING_LASTS_MS)
        return pool->available;
    scoped_free char *text = path_read("/proc/meminfo", 64 * KIB, NULL, &ignored);
    const char *line = text ? strstr(text, field) : NULL;
    pool->available = line ? strtoll(line + strlen(field), NULL, 10) * KIB : memory_of_host(pool);
    pool->available_at_ms = monotonic_ms();
    return pool->available;
}

int64_t memory_spare(struct pool *pool)
{
    int64_t unclaimed = memory_budget(pool) - pool->committed;
    const struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        const struct pool_lease *warm = slot_first(group, SLOT_WARM);
        if (warm) /* those that are promised to a waiter are in `committed` */
            unclaimed -= MAX(group->counts[SLOT_WARM] - group->admitted, 0) *
                         sandbox_baseline(warm->box)->memory_bytes;
    }
    return MIN(unclaimed, memory_available(pool) - pool->options.memory_floor);
}
