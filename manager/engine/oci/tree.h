/* Removing what a sandbox or an image made, however deep. Neither function follows a link, and
 * nothing else may be writing there. Both return false with errno set. */
#pragma once

#include <stdbool.h>

/* Succeeds if there is no such name. */
bool tree_remove(int parent, const char *name);
/* Leaves the folder itself. */
bool tree_empty(int parent, const char *name);
