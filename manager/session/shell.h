/* A line of bash, run as a command (see processes.h), for callers that want text and an exit code.
 * A request only watches it, and the callbacks follow the rules in operation.h. */
#pragma once

#include "manager/session/processes.h"

#define LARGEST_SHELL_INPUT MIB

/* Read only during the call. All but the line may be zero or NULL. */
struct shell_command {
    const char *line, *folder;
    json_t *env;
    struct span input;
    bool accepts_input; /* more may follow, by command_input() */
    /* It is recorded, outlives its watch, and has no time limit unless one is given. Otherwise it
     * has a cell's time limit, and is killed when its watch is cancelled. */
    bool in_background;
    int64_t timeout_ms;
};

struct shell_result {
    struct command_exit exit;
    struct span outputs[2]; /* within the policy's limit; empty if the handler took the output */
    bool truncated;         /* some output is neither here nor was given to the handler */
};

struct shell_watch;

struct shell_handler {
    void (*began)(int64_t pid, void *arg); /* optional */
    /* Optional. No piece ends inside a character. It must not cancel the watch, and more comes only
     * after shell_watch_resume(). */
    operation_output_fn *output;
    void (*done)(const struct shell_result *result, const struct error *err, void *arg);
};

struct shell_watch *shell_start(struct session *session, const struct caller *caller,
                                const struct shell_command *command,
                                const struct shell_handler *handler, void *arg, struct error *err);

/* Any command, from as far back as its sandbox has kept. */
struct shell_watch *shell_follow(const struct command_selector *which,
                                 const struct shell_handler *handler, void *arg, struct error *err);

/* All output so far has been passed on, so more may come. */
void shell_watch_resume(struct shell_watch *watch);

/* No callback will run. */
void shell_watch_cancel(struct shell_watch *watch);
