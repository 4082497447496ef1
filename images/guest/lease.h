/* The session's terms, and the deadlines that end the container if the daemon never does. */
#pragma once

#include "images/guest/guest.h"

void lease_start(void);

/* The last "lease" request: env, allowed_imports, output_limit, results_limit and the deadlines.
 * NULL while the sandbox waits in the pool. */
json_t *lease_terms(void);
