#include "images/guest/inheritance.h"

#include <stdio.h>
#include <sys/syscall.h>

#include "common/wire/base.h"
#include "images/guest/small_file.h"

enum { IO_PRIORITY_OF_PROCESS = 1 };

bool inheritance_read(pid_t pid, struct inheritance *inheritance)
{
    char path[40];

    *inheritance = (struct inheritance){0};
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        if (prlimit(pid, resource, NULL, &inheritance->limits[resource]) != 0)
            return false;
    }
    /* A kernel may lack these two. */
    inheritance->io_priority = syscall(SYS_ioprio_get, IO_PRIORITY_OF_PROCESS, pid);
    snprintf(path, sizeof path, "/proc/%d/autogroup", pid);
    small_file_read(path, inheritance->autogroup, sizeof inheritance->autogroup);
    return sched_getaffinity(pid, sizeof inheritance->processors, &inheritance->processors) == 0 &&
           syscall(SYS_sched_getattr, pid, inheritance->scheduling, sizeof inheritance->scheduling,
                   0) == 0;
}

bool inheritance_is_same(pid_t pid, const struct inheritance *earlier)
{
    struct inheritance now;

    return inheritance_read(pid, &now) && memcmp(&now, earlier, sizeof now) == 0;
}
