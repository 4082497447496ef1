/* What all of the user's processes have cost since some moment, less the guest's own share. Without
 * a cgroup to read, as under gVisor, it knows only what their exit reports. */
#pragma once

#include "images/guest/child.h"

struct gauge {
    int64_t cpu_us, peak_bytes;
    bool has_starved; /* Linux killed one at the sandbox's memory limit */
    int64_t cpu_before_us, bytes_before, oom_kills_before;
};

struct gauge gauge_start(void);

/* Brings `cpu_us` and `peak_bytes` up to date. */
void gauge_read(struct gauge *gauge);

/* Once they are all gone. The exit has the peaks that fell between two readings. */
void gauge_finish(struct gauge *gauge, const struct child_exit *exit);
