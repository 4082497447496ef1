#pragma once

#include "agent/core/thread.h"

/* The thread as "html" or "ipynb". The caller frees it. */
char *export_document(const struct thread *thread, const char *format, bool is_interactive,
                      struct error *err);

/* Writes that; with no format, as the path's ending says. The path "-" is standard output. A file
 * that exists is kept, and the export takes a numbered name. */
bool export_file(const struct thread *thread, const char *path, const char *format,
                 bool is_interactive, struct error *err);
