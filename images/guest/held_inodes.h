/* The files that processes have open, or mapped as shared. A write through a mapping changes a file
 * with no event. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct held_inodes {
    dev_t device;
    ino_t *inodes; /* sorted; the caller frees them */
    size_t count;
};

/* Those under the workspace's path or on `device`. It may list a few more than are held there. */
struct held_inodes held_inodes_list(dev_t device);

bool held_inodes_have(const struct held_inodes *held, ino_t inode);
