/* One policy's sandboxes: what they are made from, and whether more can be had. */
#include "manager/pool/internal.h"

struct subpool *subpool_find(const struct pool *pool, const char *name)
{
    struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (equal(subpool->name, name))
            break;
    }
    return subpool;
}

struct subpool *subpool_ensure(struct pool *pool, const char *name)
{
    struct subpool *subpool = subpool_find(pool, name);

    if (subpool)
        return subpool;
    subpool = xcalloc(1, sizeof *subpool);
    subpool->pool = pool;
    subpool->name = xstrdup(name);
    for (int state = 0; state < SLOT_STATES; state++)
        TAILQ_INIT(&subpool->slots[state]);
    TAILQ_INIT(&subpool->snapshots);
    TAILQ_INSERT_TAIL(&pool->subpools, subpool, link);
    return subpool;
}

int subpool_discard_unleased(struct subpool *subpool)
{
    int warm = (int)subpool->counts[SLOT_WARM];

    while (subpool->counts[SLOT_WARM] > 0)
        slot_remove(slot_first(subpool, SLOT_WARM));
    while (subpool->counts[SLOT_STARTING] > 0)
        slot_remove(slot_first(subpool, SLOT_STARTING));
    return warm;
}

void subpool_forget_failures(struct subpool *subpool)
{
    subpool->failures = 0;
    subpool->retry_at_ms = 0;
}

void subpool_set_image(struct subpool *subpool, char *image_id)
{
    subpool_discard_unleased(subpool);
    subpool_release_snapshots(subpool);
    free(subpool->image_id);
    subpool->image_id = image_id;
}

static bool subpool_is_failing(const struct subpool *subpool)
{
    return subpool->failures > 1 && subpool->counts[SLOT_WARM] == 0;
}

bool subpool_is_usable(const struct subpool *subpool, struct error *err)
{
    const struct pool *pool = subpool->pool;

    if (pool->stop_deadline_ms)
        error_set(err, ERR_UNAVAILABLE, "the daemon is stopping; try again shortly");
    else if (!subpool->policy)
        error_set(err, ERR_INVALID, "policy %s was removed; use another", subpool->name);
    else if (pool->engine_problem.kind)
        *err = pool->engine_problem;
    else if (subpool->refusal.kind)
        *err = subpool->refusal;
    else if (subpool_is_failing(subpool) && monotonic_ms() < subpool->retry_at_ms)
        *err = subpool->failure;
    else
        return true;
    return false;
}

bool subpool_is_well(const struct subpool *subpool, struct error *err)
{
    if (!subpool_is_usable(subpool, err))
        return false;
    if (subpool_is_failing(subpool))
        *err = subpool->failure;
    else if (subpool->shortage.kind &&
             subpool->counts[SLOT_WARM] + subpool->counts[SLOT_LEASED] == 0)
        *err = subpool->shortage;
    else
        return true;
    return false;
}

bool subpool_has_room(const struct subpool *subpool)
{
    int64_t total = 0;

    for (int state = 0; state < SLOT_STATES; state++)
        total += subpool->counts[state];
    return total < subpool->policy->max;
}

bool subpool_can_start(const struct subpool *subpool)
{
    const struct pool *pool = subpool->pool;

    return subpool->policy && subpool->image_id && !pool->engine_problem.kind &&
           pool->starting < pool_capacity(pool).concurrent_starts && subpool_has_room(subpool) &&
           monotonic_ms() >= subpool->retry_at_ms &&
           (subpool->counts[SLOT_STARTING] == 0 ||
            (subpool->has_started_one && !subpool->failures));
}
