/* What a guest says about a program's case, read under the rules in reply.h. */
#pragma once

#include "manager/sandbox/reply.h"

enum case_status {
    CASE_OK,
    CASE_ERROR,   /* it exited, though not with 0 */
    CASE_CRASHED, /* a signal ended it */
    CASE_TIMEOUT,
    CASE_CPU_TIMEOUT,
    CASE_OUT_OF_MEMORY,
    CASE_STATUS_COUNT,
};

/* As the channel and the API spell them. */
extern const char *const case_status_names[CASE_STATUS_COUNT];

struct case_report {
    enum case_status status;
    struct command_exit exit; /* its code and its signal */
    bool truncated;           /* its output */
    int64_t duration_ms, cpu_ms, peak_memory_mb;
    int64_t sandbox_cpu_us; /* all that the sandbox has used */
};

struct case_report reply_case_report(const json_t *reply);
