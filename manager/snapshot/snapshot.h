/* Interpreter snapshots: makes one for each key that a policy needs, and retires the rest.
 *
 * A snapshot is a named volume or, where there are nodes, each node's own file in one. A
 * locked-down container makes and checks it from the image alone, never from a session, and
 * sandboxes mount it read-only. It is only an accelerator: whenever there is none, kernels import
 * as usual. docs/snapshot.md explains the method. */
#pragma once

#include "manager/sandbox/sandbox.h"

struct snapshots;
struct snapshot;

/* `changed` runs from the loop when a snapshot becomes ready, or fails. */
struct snapshots *snapshots_new(struct event_base *base, struct engine *engine,
                                const char *instance, void (*changed)(void *arg), void *arg);

/* The snapshot for this policy and image, which is made in the background if it is new. `node` is
 * NULL on one host, where policies with the same image, preloads and CPU count share one. The
 * caller releases it. */
struct snapshot *snapshot_obtain(struct snapshots *snapshots, const struct policy *policy,
                                 const char *image_id, const char *node);
void snapshot_release(struct snapshot *snapshot);

/* The volume that holds a policy's snapshots on every node. The caller frees it. */
char *snapshots_node_volume(const struct snapshots *snapshots, const struct policy *policy);

const char *snapshot_volume(const struct snapshot *snapshot);
const char *snapshot_file(const struct snapshot *snapshot);
bool snapshot_is_ready(const struct snapshot *snapshot);
bool snapshot_is_being_made(const struct snapshot *snapshot);

/* A sentence on its state, for operators. */
const char *snapshot_explain(const struct snapshot *snapshot);

/* A sandbox could not use it. It is checked again, and made again if need be, after a while. */
void snapshot_distrust(struct snapshot *snapshot, const char *why);

/* Whether the container is one that is making a snapshot. */
bool snapshots_own(const struct snapshots *snapshots, const char *container);

/* Removes this instance's snapshot volumes that nothing needs, and no volume of another purpose.
 * The engine keeps those that a container still has mounted, so they go at a later sweep. */
void snapshots_sweep(struct snapshots *snapshots);

/* Whether a container or a volume is still being removed. */
bool snapshots_busy(const struct snapshots *snapshots);

/* After every snapshot is released and the engine is freed. */
void snapshots_free(struct snapshots *snapshots);
