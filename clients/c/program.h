/* One run of a script, by POST /api/v1/programs. */
#pragma once

#include "clients/c/client.h"
#include "common/values.h"

enum { LARGEST_PROGRAM = 8 * 1024 * 1024 }; /* a request's body */

enum program_status {
    PROGRAM_EXITED, /* with any code */
    PROGRAM_CRASHED,
    PROGRAM_TIMEOUT,
    PROGRAM_CPU_TIMEOUT,
    PROGRAM_OUT_OF_MEMORY,
};

struct program_result {
    enum program_status status;
    int exit_code, signal;
    struct span output, errors; /* stdout and stderr */
    bool truncated;
    json_t *document; /* as it came; it owns the spans */
};

/* A new value for the request's code, a file or stdin. */
json_t *program_content(struct span bytes);

/* `request` is the route's body, with one case. It waits for as long as that runs, and an interrupt
 * ends it. */
bool program_run(struct client *client, const json_t *request, struct program_result *result,
                 struct error *err);

void program_result_release(struct program_result *result);
#define scoped_program_result __attribute__((cleanup(program_result_release))) struct program_result
