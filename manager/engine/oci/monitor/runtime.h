/* The monitor's child, from its fork until it becomes the runtime. */
#pragma once

#include <stdbool.h>

/* The command line in manager/engine/oci/monitor.h. */
struct orders {
    bool joins;
    const char *overlay, *discard; /* each may be NULL */
    const char *cgroup;
    char **runtime;
};

/* A failure is explained on standard error. */
_Noreturn void runtime_become(const struct orders *orders);
