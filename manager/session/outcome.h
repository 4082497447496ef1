/* Turns the facts about how a cell ended into a verdict that says what to do next. */
#pragma once

#include "manager/policy/policy.h"
#include "manager/sandbox/reply_cell.h"

struct outcome {
    enum cell_status status;
    struct exception error; /* unless the status is ok */
    struct strings files;   /* that it made or changed */
    enum variables variables;
    struct strings lost_variables; /* though the rest were kept */
    struct strings notices;        /* sentences about what its verdict does not show */
    bool state_kept;               /* no variable that an earlier cell left is gone */
    bool files_truncated, truncated;
    int64_t duration_ms, peak_memory_mb, execution_count;
};

/* These borrow from the arena, and from what they are given. */

struct outcome outcome_of_report(const struct cell_report *report, const struct limits *limits,
                                 struct arena *arena);

void outcome_add_notice(struct outcome *outcome, const char *notice, struct arena *arena);

/* For a cell that the daemon ended itself. This one copies the explanation. */
struct outcome outcome_imposed(enum cell_status status, const char *explanation,
                               struct arena *arena);
