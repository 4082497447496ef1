/* The files that a process has open or mapped, from /proc. One that has ended has none. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

struct mapping {
    dev_t device; /* on Btrfs, not the one that stat() gives */
    ino_t inode;
    int64_t length;
    bool is_shared, is_deleted;
};

typedef void open_file_fn(const struct stat *status, void *arg);
typedef void mapping_fn(const struct mapping *mapping, void *arg);

/* Once for each descriptor, wherever its file is. */
void open_files_visit(pid_t pid, open_file_fn *visit, void *arg);
/* Once for each mapping of a file under the workspace's path. */
void mappings_visit(pid_t pid, mapping_fn *visit, void *arg);
