/* Where a thread reads and writes on the user's disk. It keeps them from one run to the next,
 * whatever the working folder. */
#pragma once

#include "agent/core/thread.h"

/* `data` is a folder or one file; either argument may be NULL. If nothing names the data and there
 * is no ./data, the thread's data folder stays NULL. */
bool folders_settle(struct thread *thread, const char *data, const char *out, struct error *err);

/* The refusal for data that is not there. */
bool folders_lack_data(const char *data, struct error *err);
