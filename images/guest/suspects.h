/* Finding the changed files of a large workspace without walking it.
 *
 * A suspect is a path that had an event, or whose file some process holds. Events only say where to
 * look, and a file's time decides, so the answer is the one that a walk would give. Whenever events
 * cannot show that, one walk makes the list anew. */
#pragma once

#include "images/guest/guest.h"

/* A workspace with fewer entries is quick to walk, and not worth one of the host's instances. */
enum { LARGE_WORKSPACE = 1000 };

/* A new object whose keys, which need not be UTF-8, are the absolute paths of the regular files
 * outside datasets that have changed since `since_ns`. That must not be earlier than in the last
 * call. NULL if the caller has to walk. */
json_t *suspects_changed_since(int64_t since_ns);
