/* Telling by its time whether a file or a folder has changed. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

static inline int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t changed_ns(const struct stat *status)
{
    return nanoseconds(status->st_ctim);
}

/* File times come from a coarse clock. Only a time before this is sure to move at the next change.
 */
static inline int64_t settled_before_ns(void)
{
    const int64_t clock_tick_ns = 20000000;
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return nanoseconds(now) - clock_tick_ns;
}
