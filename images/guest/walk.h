/* Walking a tree of folders. Uploads in progress are left out. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum walk_step { WALK_ON, WALK_SKIP, WALK_STOP };

/* `depth` is 1 for the folder's own entries. WALK_SKIP stays out of a folder. */
typedef enum walk_step walk_fn(const char *path, const struct stat *status, int depth, void *arg);

/* Visits what is below `folder`, in no order, following no link below it. False if it was stopped,
 * or had to leave out what lies too deep to be named. */
bool walk_tree(const char *folder, walk_fn *visit, void *arg);
