/* Listings: an array of JSON objects, in aligned columns. */
#pragma once

#include "cli/command.h"

enum cell_format { CELL_TEXT, CELL_NUMBER, CELL_SIZE, CELL_DURATION, CELL_TIME };

struct column {
    const char *title; /* NULL ends the list */
    const char *field; /* "ended.reason" looks inside "ended" */
    enum cell_format format;
};

/* With no rows, says `if_empty` on standard error. */
void table_print(const json_t *rows, const struct column *columns, const char *if_empty);

/* Takes the column of `field` out of the list, unless a row has a value for it. */
void table_drop_if_empty(struct column *columns, const char *field, const json_t *rows);

/* One object, with a line for each column that it has a value for. */
void table_print_record(const json_t *row, const struct column *columns);

/* The value as people read it, on one clean line; "-" if there is none. The caller frees it. */
char *table_cell(const json_t *row, const struct column *column);

/* Prints the reply as JSON under --json, else its array `field` as a table. */
void table_print_reply(const struct invocation *call, const json_t *reply, const char *field,
                       const struct column *columns, const char *if_empty);

/* What a session and a policy both have. */
/* clang-format off */
#define LIMIT_COLUMNS                                          \
    {"Memory", "limits.memory_bytes", CELL_SIZE},              \
    {"CPUs", "limits.cpus", CELL_NUMBER},                      \
    {"Processes", "limits.pids", CELL_NUMBER},                 \
    {"Workspace", "limits.workspace_bytes", CELL_SIZE},        \
    {"On disk", "limits.workspace_on_disk", CELL_TEXT},        \
    {"Cell output", "limits.output_bytes", CELL_SIZE},         \
    {"Cell results", "limits.results_bytes", CELL_SIZE},       \
    {"Cell time", "limits.execution_ms", CELL_DURATION},       \
    {"Idle time", "limits.idle_ms", CELL_DURATION},            \
    {"Lifetime", "limits.lifetime_ms", CELL_DURATION},         \
    {"Allowed imports", "allowed_imports", CELL_TEXT},         \
    {"Datasets", "datasets", CELL_TEXT}
/* clang-format on */
