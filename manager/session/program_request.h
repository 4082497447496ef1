/* What a caller asks of a program, and what its policy makes of that. */
#pragma once

#include "manager/session/session.h"

#define LONGEST_WAIT INT64_MAX

struct program_case {
    struct span input;
    json_t *arguments; /* an array; or NULL */
};

/* Of each case. 0 leaves the policy's, or for CPU time none. */
struct case_limits {
    int64_t timeout_ms, cpu_ms, memory;
    int64_t longest_ms; /* the policy's. It counts the waits for a processor; timeout_ms does not */
};

/* Whatever it points to is constant, or belongs to its arena. All but the code may be zero. */
struct program_request {
    struct span code;
    const char *language; /* or another runner of the image's, such as "pytest" */
    const char *filename; /* of the script, in the workspace */
    struct pairs files;   /* by path */
    struct program_case *cases;
    size_t case_count;
    struct strings fetched; /* the paths to read after the last case */
    struct case_limits limits;
    bool lowers_limits; /* to the policy's, for a client that cannot know those; else it is refused
                         */
    bool sets_wait;
    int64_t wait_ms; /* for a sandbox; at most the policy's pool.max_wait */
    /* Its policy, user, env and network. With no policy, as in run.h. */
    struct session_options session;
    struct arena arena;
};

/* For program.c: checks it, and completes its cases, its limits and its session. */
bool program_request_settle(struct program_request *request, const struct tenants *tenants,
                            const struct caller *caller, struct error *err);
