/* For engines whose containers run beside the daemon: what /proc says of this host. */
#pragma once

#include "manager/engine/engine.h"

/* Starts zeroed. */
struct memory_reading {
    int64_t available, at_ms;
};

/* The caller frees it. Empty if it is not known. */
char *host_cpu_features(void);

/* `last` spares a burst of leases from reading /proc for each. */
struct engine_capacity host_capacity(int64_t memory, int64_t cpus, struct memory_reading *last);

/* For a policy that names what only a cluster has. */
bool host_can_place(const struct engine *engine, const struct policy *policy, struct error *err);
