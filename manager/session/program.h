/* A program: a script that runs as `python FILE` would, once for each of its cases, in a sandbox
 * that is used for nothing else. The guest resets that between cases, and is sent a case's input
 * only when the one before is over. It ends with its caller, and with the daemon. */
#pragma once

#include "manager/sandbox/reply_program.h"
#include "manager/session/program_request.h"

struct program;

struct case_result {
    struct case_report report;
    struct span outputs[2]; /* stdout and stderr */
};

struct program_reply {
    struct case_result *results; /* one for each case */
    size_t result_count;
    struct case_limits limits; /* as they were applied */
    struct pairs fetched;      /* those that could be read as files */
};

/* Runs once, from the loop. `reply` lasts only for the call, and is NULL when `err` is set.
 * Whatever a case does is a result, and no error. */
typedef void program_done_fn(const struct program_reply *reply, const struct error *err, void *arg);

/* Takes over the request's arena. NULL, with `err` set, if it is refused at once. */
struct program *program_start(struct sessions *sessions, const struct caller *caller,
                              const struct program_request *request, program_done_fn *done,
                              void *arg, struct error *err);

/* The callback will not run. */
void program_cancel(struct program *program);
