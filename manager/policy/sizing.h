/* How a sandbox's memory is shared between its files and its kernel. */
#pragma once

#include "manager/policy/policy.h"

/* The sizes of a container's three writable mounts. They count as memory, so together they leave
 * room for a new kernel even when they are full. A workspace on a disk is none of them, and is 0.
 */
struct mounts {
    int64_t workspace, tmp, shm;
};

struct mounts policy_mounts(const struct policy *policy);

/* Whether the policy's own mounts and preloads fit in `memory`, so that a warm container can be
 * cut down to it. */
bool policy_fits_in(const struct policy *policy, int64_t memory);

/* A new policy with that much memory, and mounts and preloads that fit in it. */
struct policy *policy_with_memory(const struct policy *policy, int64_t memory);
