/* A one-shot run: one cell, in a container that is used for nothing else.
 *
 * With an idempotency key, a retry joins the first run, or gets its stored reply. Such a run
 * outlives a client that leaves, and a restart of the daemon. Any other ends with its client. */
#pragma once

#include "manager/session/execution.h"

#define LARGEST_RETURNED_FILES (16 * MIB)

struct run;

/* Read only during the call. */
struct run_request {
    struct session_options session; /* with no policy, `compute` if the tenant has it */
    struct cell cell;
    bool return_files; /* adds "file_contents" to the execution */
};

struct run_handler {
    void (*started)(const char *execution_id, void *arg); /* optional */
    struct execution_handler execution;
};

/* NULL, with `err` set, if it is refused at once. */
struct run *run_start(struct sessions *sessions, const struct caller *caller,
                      const struct run_request *request, const struct run_handler *handler,
                      void *arg, struct error *err);

/* No callback will run. */
void run_cancel(struct run *run);
