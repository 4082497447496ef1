/* Which files a cell made or changed. It walks the workspace, within a bound, because inotify
 * instances are counted per uid across every container of the host. */
#pragma once

#include "images/guest/guest.h"

struct changes;

struct changes *changes_begin(void);

/* Frees `changes`, and returns a new, sorted array of at most 1,000 absolute paths. */
json_t *changes_finish(struct changes *changes);
