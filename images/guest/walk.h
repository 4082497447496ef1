/* Walking a tree of folders. Uploads in progress are left out. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

enum walk_step { WALK_ON, WALK_SKIP, WALK_STOP };

/* `depth` is 1 for the folder's own entries. WALK_SKIP stays out of a folder. */
typedef enum walk_step walk_fn(const char *path, const struct stat *status, int depth, void *arg);

/* The same path, relative if it lies in the workspace, which is our working folder. */
const char *shortest_way_to(const char *path);

static inline bool folder_is_readable(const struct stat *status)
{
    return (status->st_mode & (S_IRUSR | S_IXUSR)) == (S_IRUSR | S_IXUSR);
}

/* Visits what is below `folder`, in no order, following no link below it. False if it was stopped,
 * or had to leave out what lies too deep to be named. */
bool walk_tree(const char *folder, walk_fn *visit, void *arg);
