#pragma once

#include "clients/c/remote.h"

/* The system prompt: the instructions (NULL for our own), then the sandbox's limits, packages and
 * datasets. It holds nothing that changes from run to run, since some models sign their history.
 * The caller frees it. */
char *prompt_compose(const char *instructions, struct remote_session *session, struct error *err);
