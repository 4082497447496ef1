/* What the daemon has said of the session in its "lease" requests: env, allowed_imports,
 * output_limit, results_limit, standby, ports, network_env and the deadlines. */
#pragma once

#include "images/guest/guest.h"

/* Borrowed. NULL while the sandbox waits in the pool. */
json_t *lease_terms(void);

/* A term that `request` leaves out stays as it was. */
void lease_terms_update(json_t *request);

/* Lays the env of a saved session under that of this and any later lease. False if it is empty. */
bool lease_terms_carry_env(json_t *env);

/* A new object, for user programs: the session's env, over the variables of the policy's network.
 * Only the first is ever saved. */
json_t *lease_environment(void);
