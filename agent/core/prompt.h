#pragma once

#include "clients/c/remote.h"

/* The system prompt: the instructions (NULL for our own), then the sandbox's limits, network,
 * software and datasets. It holds nothing that changes from run to run, since some models sign
 * their history. The caller frees it. */
char *prompt_compose(const char *instructions, const struct session_facts *facts,
                     const char *software);
