/* The daemon's account of a cell, the "execution" of docs/api.md, read once. */
#pragma once

#include "common/values.h"

enum execution_status {
    EXECUTION_OK,
    EXECUTION_ERROR,
    EXECUTION_TIMEOUT,
    EXECUTION_OUT_OF_MEMORY,
    EXECUTION_CRASHED,
    EXECUTION_CANCELLED,
    EXECUTION_OTHER, /* one that only a newer daemon knows */
};

/* What became of the variables since the cell before. */
enum execution_variables {
    EXECUTION_KEPT_VARIABLES,
    EXECUTION_ROLLED_BACK, /* to before this cell, or to an earlier save */
    EXECUTION_LOST_VARIABLES,
};

/* How a cell ended. */
struct execution_end {
    enum execution_status status;
    const char *status_name;
    bool has_error;
    struct execution_error {
        struct span name, value, traceback;
    } error;
    int64_t duration_ms;
};

/* Every span ends with a NUL. */
struct execution_reply {
    const char *id;
    struct execution_end end;
    struct span output, errors; /* stdout and stderr */
    const json_t *results;      /* an array of MIME bundles */
    struct strings files;       /* that the cell made or changed */
    enum execution_variables variables;
    struct strings notices; /* sentences, which `errors` ends with too */
    bool files_truncated, truncated;
    json_t *document; /* as it came, to pass on */
    struct arena arena;
};

/* Keeps a reference to `document`. */
struct execution_reply *execution_reply_read(json_t *document);

void execution_reply_release(struct execution_reply **reply);
#define scoped_execution_reply                                                                     \
    __attribute__((cleanup(execution_reply_release))) struct execution_reply

/* Borrows from an object with an execution's "status", "error" and "duration_ms". */
struct execution_end execution_end_read(const json_t *document);
