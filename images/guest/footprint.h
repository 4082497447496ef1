/* What a workspace on a disk takes there. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

enum { DEEPEST_FOOTPRINT = 256 };

struct footprint {
    int64_t bytes, entries;
    bool is_partial; /* some of it lies too deep to be counted */
};

/* Notes where the workspace and its datasets are, before the host's mounts are sealed. */
void footprint_start(void);

/* A dataset may be on the workspace's own disk, so its device does not give it away. */
bool is_dataset_root(const struct stat *status);

/* Counts deleted files that are still open or mapped, and looks into closed folders. */
struct footprint footprint_measure(void);
