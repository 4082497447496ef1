/* Which snapshot a subpool's sandboxes start from. On one host that is known before a sandbox is
 * made. With nodes, each has its own, and the guest is told once its sandbox has been placed. */
#include "manager/pool/internal.h"

/* Nodes come and go, and nothing tells us. One that is forgotten only has its file checked again.
 */
enum { NODE_REMEMBERED_MS = 3600000 };

static bool subpool_has_nodes(const struct subpool *subpool)
{
    return subpool->pool->engine->ops->locate != NULL;
}

const char *subpool_snapshot_obstacle(const struct subpool *subpool)
{
    if (subpool->pool->options.no_snapshots)
        return "the daemon runs with --no-snapshots";
    if (!subpool->policy || !subpool->policy->snapshot)
        return "the policy turns it off";
    return subpool->pool->engine->facts.no_snapshots;
}

static struct local_snapshot *local_find(const struct subpool *subpool, const char *node)
{
    struct local_snapshot *local;

    TAILQ_FOREACH(local, &subpool->snapshots, link) {
        if (same_text(local->node, node))
            break;
    }
    return local;
}

static struct local_snapshot *local_obtain(struct subpool *subpool, const char *image_id,
                                           const char *node)
{
    struct snapshot *snapshot =
        snapshot_obtain(subpool->pool->snapshots, subpool->policy, image_id, node);
    struct local_snapshot *local = local_find(subpool, node);

    if (local) {
        snapshot_release(local->snapshot);
    } else {
        local = xcalloc(1, sizeof *local);
        local->node = xstrdup_or_null(node);
        TAILQ_INSERT_TAIL(&subpool->snapshots, local, link);
    }
    local->snapshot = snapshot;
    local->wanted_ms = monotonic_ms();
    return local;
}

static void local_free(struct subpool *subpool, struct local_snapshot *local)
{
    TAILQ_REMOVE(&subpool->snapshots, local, link);
    snapshot_release(local->snapshot);
    free(local->node);
    free(local);
}

static void importers_discard(struct subpool *subpool, enum slot_state state, const char *node)
{
    struct slot *slot, *next;

    TAILQ_FOREACH_REMOVING(slot, next, &subpool->slots[state], link) {
        struct container_place place = sandbox_place(slot->box);
        if (slot->imports && same_text(place.node, node))
            slot_remove(slot);
    }
}

static bool node_holds_warm_slot(const struct subpool *subpool, const char *node)
{
    const struct slot *slot;

    TAILQ_FOREACH(slot, &subpool->slots[SLOT_WARM], link) {
        if (equal(sandbox_place(slot->box).node, node))
            return true;
    }
    return false;
}

static void local_follow(struct subpool *subpool, struct local_snapshot *local)
{
    bool was_in_use = local->is_in_use;

    local->is_in_use = snapshot_is_ready(local->snapshot);
    /* Those made without it are replaced, unless waiters are about to take them. */
    if (local->is_in_use && !was_in_use && subpool->waiting == 0) {
        importers_discard(subpool, SLOT_WARM, local->node);
        importers_discard(subpool, SLOT_STARTING, local->node);
    }
    if (!local->node || monotonic_ms() - local->wanted_ms < NODE_REMEMBERED_MS)
        return;
    if (node_holds_warm_slot(subpool, local->node))
        local->wanted_ms = monotonic_ms();
    else
        local_free(subpool, local);
}

/* A policy that keeps nothing warm gets its snapshot once somebody has used it. */
static bool host_wants_snapshot(const struct subpool *subpool)
{
    return !subpool_has_nodes(subpool) && subpool->image_id &&
           !subpool_snapshot_obstacle(subpool) && !subpool->pool->engine_problem.kind &&
           (subpool->policy->warm > 0 || subpool->has_started_one);
}

void subpool_follow_snapshots(struct subpool *subpool)
{
    struct local_snapshot *local, *next;

    if (TAILQ_EMPTY(&subpool->snapshots) && host_wants_snapshot(subpool))
        local_obtain(subpool, subpool->image_id, NULL);
    TAILQ_FOREACH_REMOVING(local, next, &subpool->snapshots, link)
        local_follow(subpool, local);
}

void subpool_release_snapshots(struct subpool *subpool)
{
    struct local_snapshot *local, *next;

    TAILQ_FOREACH_REMOVING(local, next, &subpool->snapshots, link)
        local_free(subpool, local);
}

bool subpool_awaits_snapshot(const struct subpool *subpool)
{
    const struct local_snapshot *local = TAILQ_FIRST(&subpool->snapshots);

    return local && !local->node && snapshot_is_being_made(local->snapshot);
}

char *slot_snapshot_volume(struct slot *slot)
{
    const struct subpool *subpool = slot->subpool;
    const struct local_snapshot *local = TAILQ_FIRST(&subpool->snapshots);

    if (subpool_snapshot_obstacle(subpool))
        return NULL;
    if (subpool_has_nodes(subpool))
        return snapshots_node_volume(subpool->pool->snapshots, subpool->policy);
    slot->imports = !local || !snapshot_is_ready(local->snapshot);
    return slot->imports ? NULL : xstrdup(snapshot_volume(local->snapshot));
}

const char *slot_choose_snapshot(struct container_place place, void *arg)
{
    struct slot *slot = arg;
    struct subpool *subpool = slot->subpool;

    if (!place.node || !place.image_id || !subpool->image_id || subpool_snapshot_obstacle(subpool))
        return NULL;
    const struct snapshot *snapshot = local_obtain(subpool, place.image_id, place.node)->snapshot;
    slot->imports = !snapshot_is_ready(snapshot);
    return slot->imports ? NULL : snapshot_file(snapshot);
}

void slot_distrust_snapshot(struct slot *slot, const char *why)
{
    const struct local_snapshot *local = local_find(slot->subpool, sandbox_place(slot->box).node);

    slot->imports = true;
    if (local)
        snapshot_distrust(local->snapshot, why);
}
