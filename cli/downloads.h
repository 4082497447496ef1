/* The files that a cell made, fetched into a folder of the user's. */
#pragma once

#include "clients/c/remote.h"

/* Never replaces a file of the plan `uploads`. Adds each local path to the array `saved`. One file
 * that cannot be saved does not cost the others, but a sandbox that is gone does. */
bool downloads_fetch(struct remote_session *session, struct execution_reply *execution,
                     const char *folder, json_t *uploads, json_t *saved, struct error *err);
