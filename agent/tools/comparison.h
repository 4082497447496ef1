/* What the columns of several files say about how they go together. */
#pragma once

#include "clients/c/text.h"
#include "common/json.h"

/* `files` is {path: {column: type}}. Files that share at least half of their columns are compared,
 * since they may be stacked. Of others it names only the shared columns, which may join them. */
void comparison_add(struct text *text, json_t *files);
