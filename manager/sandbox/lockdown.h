/* The lock-down: what a policy's sandbox may see and use, as a plan that any engine can launch.
 * docs/security.md explains each part. */
#pragma once

#include "manager/engine/plan.h"
#include "manager/policy/policy.h"

#define SNAPSHOT_FILE "kernel" /* in a volume that holds just one */
#define SNAPSHOT_PURPOSE "snapshot"
#define WORKSPACE_PURPOSE "workspace"

/* All that differs between sandboxes. */
struct sandbox_spec {
    const char *name;
    const char *instance; /* the daemon's own id */
    const char *image_id;
    const struct policy *policy;
    const char *snapshot; /* a volume to mount read-only; or NULL */
    bool makes_snapshot;  /* the volume is made if need be, and is its writable home instead */
    bool awaits_snapshot; /* the guest is told later which file of it to use, if any */
    const char *node;     /* NULL lets the engine choose */
    int64_t disk_floor;   /* what a workspace on a disk must leave free there */
};

/* The plan borrows the spec's texts and policy. Its CPUs are cut to `most_millicpus`. */
struct sandbox_plan lockdown_plan(const struct sandbox_spec *spec, int64_t most_millicpus);
void lockdown_plan_clear(struct sandbox_plan *plan);
