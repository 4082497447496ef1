#include "manager/policy/sizing.h"

/* What a fresh kernel needs, without and with preloaded libraries. */
static const int64_t kernel_room = 64 * MIB, preloaded_kernel_room = 192 * MIB;

struct mounts policy_mounts(const struct policy *policy)
{
    int64_t workspace = policy->limits.workspace_on_disk ? 0 : policy->limits.workspace;
    int64_t spare = policy->limits.memory - workspace - kernel_room;
    int64_t wanted = MAX(policy->limits.workspace / 2, 16 * MIB);

    return (struct mounts){.workspace = workspace,
                           .tmp = MIN(wanted, spare / 4),
                           .shm = MIN(MIN(wanted, 256 * MIB), spare / 8)};
}

bool policy_fits_in(const struct policy *policy, int64_t memory)
{
    struct mounts mounts = policy_mounts(policy);
    int64_t room = json_array_size(policy->preload) ? preloaded_kernel_room : kernel_room;

    return memory == policy->limits.memory ||
           mounts.workspace + mounts.tmp + mounts.shm + room <= memory;
}

struct policy *policy_with_memory(const struct policy *policy, int64_t memory)
{
    struct policy *smaller = policy_copy(policy);

    if (memory <= preloaded_kernel_room)
        json_array_clear(smaller->preload);
    smaller->limits.memory = memory;
    if (!policy->limits.workspace_on_disk)
        smaller->limits.workspace = MIN(policy->limits.workspace, (memory - kernel_room) / 2);
    return smaller;
}
