/* Turns the facts about how a cell ended into a verdict that says what to do next. */
#pragma once

#include "manager/policy/policy.h"

/* Each gives a new {status, error, files, files_truncated, state_kept, truncated, duration_ms,
 * peak_memory_mb, execution_count}. */

/* From a guest's report, which is untrusted: whatever it holds, the verdict is well formed.
 * `*notice` is then NULL, or a line for the cell's stderr that the caller frees. */
json_t *outcome_from_report(const json_t *report, const struct limits *limits, char **notice);

/* Whether a guest may name this as a file that a cell made. */
bool outcome_path_is_valid(const json_t *path);

/* For a cell that the daemon ended itself. */
json_t *outcome_imposed(const char *status, const char *explanation, bool state_kept,
                        int64_t duration_ms);
