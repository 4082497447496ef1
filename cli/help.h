/* The command tables, written out on standard output. */
#pragma once

#include "cli/command.h"

void help_overview(void);
void help_for_command(const struct command *command);

/* agentctl(1), in roff. */
void help_manual(void);

void help_bash_completion(void);
