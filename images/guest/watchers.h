/* Watching folders for changes. inotify instances are counted per uid across all containers, so
 * the guest holds one, and only while something is watched. */
#pragma once

#include <stdbool.h>

/* An upload is a hidden file that is then renamed. This shows it as the plain write that it stands
 * for. Call it right after the rename, with the real path. */
void watchers_note_upload(const char *path, bool replaced);
