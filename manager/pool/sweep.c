/* Removes this instance's containers and workspaces that nobody owns, and its unused snapshots. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum {
    FIRST_GAP_MS = 3000, /* a killed daemon's last launch may land after we start */
    LONGEST_GAP_MS = 60000,
};

/* The names of the slots' containers, as an object's keys. */
static json_t *slot_names(const struct pool *pool)
{
    json_t *names = json_object();
    const struct slot *slot;
    const struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        for (int state = 0; state < SLOT_STATES; state++) {
            TAILQ_FOREACH(slot, &subpool->slots[state], link)
                json_object_set_new(names, sandbox_name(slot->box), json_true());
        }
    }
    return names;
}

static bool pool_owns(const struct pool *pool, const json_t *slots, const char *container)
{
    return json_object_get(slots, container) || snapshots_own(pool->snapshots, container);
}

static void orphan_removed(const struct error *err, void *arg)
{
    if (err) /* the next sweep tries again */
        log_warn("pool.sweep_failed", "problem", err->text);
}

static void containers_listed(const char *const *names, size_t count, const struct error *err,
                              void *arg)
{
    struct pool *pool = arg;
    scoped_json *slots = slot_names(pool);

    for (size_t i = 0; i < count; i++) {
        if (!pool_owns(pool, slots, names[i])) {
            log_info("pool.orphan_removed", "container", names[i]);
            pool->engine->ops->remove(pool->engine, names[i], orphan_removed, NULL);
        }
    }
}

/* It fails while its container is still being removed. */
static void workspace_removed(const struct error *err, void *arg)
{
    if (!err)
        log_info("pool.workspace_removed");
}

/* A workspace goes with its container, unless something else removed that. */
static void volumes_listed(const struct engine_volume *volumes, size_t count,
                           const struct error *err, void *arg)
{
    struct pool *pool = arg;
    scoped_json *slots = slot_names(pool);

    for (size_t i = 0; i < count; i++) {
        if (equal(volumes[i].purpose, WORKSPACE_PURPOSE) &&
            !pool_owns(pool, slots, volumes[i].container))
            pool->engine->ops->remove_volume(pool->engine, volumes[i].name, workspace_removed,
                                             NULL);
    }
}

void sweep_soon(struct pool *pool)
{
    pool->chores.sweep.gap_ms = FIRST_GAP_MS;
    pool->chores.sweep.at_ms = monotonic_ms() + FIRST_GAP_MS;
}

void sweep_tick(struct pool *pool)
{
    struct sweep *sweep = &pool->chores.sweep;
    int64_t gap_ms = MAX(sweep->gap_ms, FIRST_GAP_MS);

    if (!chore_is_due(&sweep->at_ms, gap_ms))
        return;
    sweep->gap_ms = MIN(gap_ms * 3, LONGEST_GAP_MS);
    pool->engine->ops->list(pool->engine, pool->instance, containers_listed, pool);
    if (pool->engine->ops->list_volumes)
        pool->engine->ops->list_volumes(pool->engine, pool->instance, volumes_listed, pool);
    if (sweep->has_run) /* by now, the policies have claimed the snapshots that they need */
        snapshots_sweep(pool->snapshots);
    sweep->has_run = true;
}
