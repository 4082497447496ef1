/* What the daemon has said of the session in its "lease" requests: env, allowed_imports,
 * output_limit, results_limit and the deadlines. */
#pragma once

#include "images/guest/guest.h"

/* Borrowed. NULL while the sandbox waits in the pool. */
json_t *lease_terms(void);

/* A term that `request` leaves out stays as it was. */
void lease_terms_update(json_t *request);
