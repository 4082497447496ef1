/* A read-only mount stops writes to files, but not to the sockets and FIFOs among them, which lead
 * to programs on the host. This closes that way out of datasets and the wheelhouse. */
#pragma once

#include "images/guest/channel.h"

/* Until they are sealed, a new array of their paths; NULL if there are none. */
json_t *host_mounts_list(void);

/* Has Linux deny what it can to the guest and all that it starts, and searches the mounts for what
 * it cannot. After false, no user code may run. */
bool host_mounts_seal(void);

/* Answers any request with the reason for that false. */
void host_mounts_refuse(struct stream *stream, json_t *request);
