/* Telling the model what uploaded files hold, and how their columns differ. */
#pragma once

#include "agent/tools/tool.h"

/* The files are in the sandbox. Adds to the result's text and summary. */
void descriptions_add(const struct toolbox *toolbox, const struct data_files *files,
                      struct tool_result *result);
