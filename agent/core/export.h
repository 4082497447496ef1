/* A thread as a document to hand on. The caller frees the text. */
#pragma once

#include "agent/core/thread.h"

/* A Jupyter notebook (format 4.5) with the outputs, which also runs again outside a sandbox. */
char *export_notebook(const struct thread *thread);

/* One HTML page that loads nothing. It runs nothing either, unless it `is_interactive` and has a
 * Plotly figure to draw. NULL if the script for that is missing. */
char *export_report(const struct thread *thread, bool is_interactive, struct error *err);
