/* What a guest says about a cell, read under the rules in reply.h. */
#pragma once

#include "manager/sandbox/reply.h"

#define TABLE_MIME "application/vnd.paddock.table+json"

enum cell_status {
    STATUS_OK,
    STATUS_ERROR,
    STATUS_TIMEOUT,
    STATUS_OUT_OF_MEMORY,
    STATUS_CRASHED,
    STATUS_CANCELLED,
    STATUS_COUNT,
};

/* As the channel and the API spell them. */
extern const char *const execution_statuses[STATUS_COUNT];

/* What became of the variables that a context had, from the best case to the worst. */
enum variables { VARIABLES_KEPT, VARIABLES_ROLLED_BACK, VARIABLES_LOST, VARIABLES_COUNT };

/* As the API spells them. */
extern const char *const variables_names[VARIABLES_COUNT];

/* Which of the sandbox's limits an exception came from, by its kernel's account. */
enum exception_kind {
    EXCEPTION_OTHER,
    EXCEPTION_OUT_OF_MEMORY,
    EXCEPTION_DISK_FULL,
    EXCEPTION_TOO_MANY_PROCESSES,
};

struct exception {
    struct span name, value, traceback;
};

/* A language's own words for what its kernel was not alive to say. */
struct kernel_wording {
    const char *title;                     /* "Python" */
    const char *state;                     /* what a restart loses: "Variables and imports" */
    const char *memory_advice;             /* a sentence */
    const char *error_names[STATUS_COUNT]; /* for every status but ok and error */
};

/* For a cell whose guest gave none. */
extern const struct kernel_wording python_wording;

/* What became of the kernel between the last cell and this one. */
enum earlier_loss { LOSS_NONE, LOSS_CRASHED, LOSS_OUT_OF_MEMORY };

struct cell_report {
    enum cell_status status;
    struct exception exception; /* empty if there was none */
    enum exception_kind exception_kind;
    struct kernel_wording wording;
    enum variables variables; /* kept if its kernel lives, and rolled back if a standby took over */
    const char *cause;        /* why the guest itself ended the kernel; or NULL */
    struct command_exit exit; /* of a kernel that died */
    enum earlier_loss earlier_loss;
    bool child_starved; /* one of its processes was killed at the memory limit */
    bool truncated;     /* its output or its results */
    struct strings files;
    bool files_truncated;
    int64_t timeout_ms, duration_ms, peak_kb, execution_count;
    int64_t cpu_us; /* all that the sandbox has used */
};

/* One value that a cell displayed. */
struct cell_result {
    bool is_main;         /* the value of its last expression */
    json_t *bundle;       /* from MIME types to contents, as in Jupyter; to be passed on unread */
    struct span text;     /* its plain form; may be empty, as may the next two */
    struct span picture;  /* in base64: its thumbnail if it has one, or else its PNG or JPEG */
    struct span scaling;  /* says how the thumbnail was made smaller */
    json_t *table_values; /* a table's columns, also to be passed on; or NULL */
};

struct cell_files {
    struct strings paths;
    bool has_more, truncated;
};

/* Every path in these two is inside the workspace. */
struct cell_report reply_cell_report(const json_t *report, struct arena *arena);
struct cell_files reply_cell_files(const json_t *reply, const json_t *events, struct arena *arena);

/* False for an event that holds no result. */
bool reply_cell_result(const json_t *event, struct cell_result *result);
struct cell_result reply_bundle(json_t *bundle);

bool reply_input_is_wanted(const json_t *reply);
