/* What a fork inherits that another process of the same uid can change in its parent, even if that
 * is not dumpable: its limits, and how it is scheduled. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

struct inheritance {
    struct rlimit limits[RLIM_NLIMITS];
    cpu_set_t processors;
    uint64_t scheduling[7]; /* a struct sched_attr: the policy, the niceness and the time slice */
    int64_t io_priority;
    char autogroup[64]; /* its session's niceness */
};

/* False if some of it cannot be read. */
bool inheritance_read(pid_t pid, struct inheritance *inheritance);

bool inheritance_is_same(pid_t pid, const struct inheritance *earlier);
