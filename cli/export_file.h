#pragma once

#include "agent/core/thread.h"

/* Writes the thread as "html" or "ipynb"; with no format, as the path's ending says. The path "-"
 * is standard output. A file that exists is kept, and the export takes a numbered name. */
bool export_file(const struct thread *thread, const char *path, const char *format,
                 struct error *err);
