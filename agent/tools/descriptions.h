/* Telling the model what files hold, from the descriptions of docs/describe.md. */
#pragma once

#include "agent/tools/tool.h"

/* All of it if that is short. Otherwise the first tables in full, and a line for each other one. */
void description_add(struct text *text, const json_t *description);

/* One table in full. If there is none of that name, `err` names those that there are. */
bool description_add_table(struct text *text, const json_t *description, const char *name,
                           struct error *err);

/* The files have just been uploaded. Adds to the result's text and summary. */
void descriptions_add(const struct toolbox *toolbox, const struct data_files *files,
                      struct tool_result *result);
