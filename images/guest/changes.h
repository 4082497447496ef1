/* Which files a cell made or changed. It walks a small workspace. In a large one it asks
 * suspects.h, and walks within a bound if that cannot tell. */
#pragma once

#include "images/guest/guest.h"

struct changes;

struct changes *changes_begin(void);

/* Takes `changes`, and returns a new {files, files_truncated}: at most 1,000 absolute paths,
 * sorted. If that may not be all, "cell.files" gives the whole list, until another is cut. */
json_t *changes_finish(struct changes *changes, const char *cell);
