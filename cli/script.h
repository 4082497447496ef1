/* `agentctl run --script`: the code as a program, and not as a cell. */
#pragma once

#include "cli/command.h"

/* `request` holds the sandbox's options. The rest of the program is added to it. */
bool script_run(struct invocation *call, json_t *request, struct error *err);
