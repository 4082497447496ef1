/* A one-shot run: one cell, in a container that is used for nothing else.
 *
 * With an idempotency key, a retry joins the first run, or gets its stored reply. Such a run
 * outlives a client that leaves, and a restart of the daemon. Any other ends with its client. */
#pragma once

#include "manager/session/execution.h"
#include "manager/session/run_reply.h"

#define LARGEST_RETURNED_FILES (16 * MIB)

struct run;

/* Read only during the call. */
struct run_request {
    struct session_options session; /* with no policy, `compute` if the tenant has it */
    struct cell cell;
    bool return_files;
};

/* As an execution's. All but `done` are optional. */
struct run_handler {
    void (*started)(const char *execution_id, void *arg);
    void (*output)(bool is_stderr, const char *text, size_t size, void *arg);
    void (*result)(const struct cell_result *result, void *arg);
    void (*done)(const struct run_reply *reply, const struct error *err, void *arg);
};

/* The policy of a one-shot run or a program. If `*name` is NULL, it may be set. */
const struct policy *run_policy(const struct tenants *tenants, const struct caller *caller,
                                const char **name, struct error *err);

/* NULL, with `err` set, if it is refused at once. */
struct run *run_start(struct sessions *sessions, const struct caller *caller,
                      const struct run_request *request, const struct run_handler *handler,
                      void *arg, struct error *err);

/* No callback will run. */
void run_cancel(struct run *run);
