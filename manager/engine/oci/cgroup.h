/* A container's cgroup, under version 1 or 2. `path` is as /proc/self/cgroup shows it, such as
 * "/paddock/NAME". The monitor uses these too. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

struct cgroup_limits {
    int64_t memory, millicpus, processes;
};

/* What a container may open: the devices in its /dev, and its own terminals. -1 is any minor. */
static const struct device_number {
    int major, minor;
} allowed_devices[] = {{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 2}, {136, -1}};

int cgroup_version(void);

/* Its folder for one controller, which the caller frees. Version 2 has one for them all. */
char *cgroup_folder(const char *path, const char *controller);

/* Makes one that containers' cgroups can be made in. */
bool cgroup_make_parent(const char *path, struct error *err);

/* Version 1 also gets the rules for devices. In version 2 those are a BPF program, which the
 * runtime attaches. */
bool cgroup_make(const char *path, struct cgroup_limits limits, struct error *err);

bool cgroup_lower_memory(const char *path, int64_t bytes, struct error *err);

/* Moves the caller, which must have only one thread. For version 1 alone. */
bool cgroup_join(const char *path, struct error *err);

/* Each is -1 if there is no such cgroup. */
int64_t cgroup_cpu_us(const char *path);
int64_t cgroup_oom_kills(const char *path);

/* Kills whatever is in it, and waits some seconds for that. Succeeds if it is not there. */
bool cgroup_destroy(const char *path, struct error *err);
