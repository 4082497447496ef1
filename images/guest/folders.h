/* The places in the workspace that /workspace and the other conventional folders lead to. */
#pragma once

#include "common/wire/folders.h"

/* Makes them, and finds the datasets that are to be linked into them. */
void folders_start(void);

/* Makes again those that user code has removed, since it cannot do so through a dangling link. */
void folders_mend(void);

/* Whether `path` names one, whose link the file requests treat as the folder itself. */
bool is_conventional_folder(const char *path);

/* Whether `path` is such a place with nothing in it, which a listing leaves out. */
bool folder_is_unused(const char *path);

/* `ls -l /workspace` and `find /workspace` would show only the link, so the image runs those
 * programs through the guest, which has them follow it. Returns only if argv[0] is none of them. */
void folders_run_tool(int argc, char **argv);
