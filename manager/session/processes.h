/* Commands in a session, with pipes or on a terminal. A command outlives the operations that
 * follow it; unless it is recorded, what it prints while none does is dropped. */
#pragma once

#include "manager/session/operation.h"

struct terminal_size {
    int columns, rows;
};

/* Read only during the call. All but `argv` may be zero or NULL. */
struct command {
    json_t *argv, *env;
    const char *folder, *tag;
    bool has_stdin;
    struct terminal_size terminal; /* with columns, it runs on a terminal */
    int64_t timeout_ms;            /* at which it is killed, with all that it started */
    bool is_recorded; /* the sandbox keeps the end of its output, and its exit, for later followers
                       */
    bool needs_follower; /* it is killed when its operation is cancelled, or loses the sandbox */
};

/* A running command, by its pid or else by its tag. */
struct command_selector {
    struct session *session;
    const struct caller *caller;
    int64_t pid;
    const char *tag;
};

struct command_handler {
    void (*began)(const struct command_began *began, void *arg); /* before any output */
    operation_output_fn *output;
    void (*done)(const struct command_exit *exit, const struct error *err, void *arg);
};

typedef void command_list_fn(const struct command_list *commands, const struct error *err,
                             void *arg);

struct operation *command_start(struct session *session, const struct caller *caller,
                                const struct command *command,
                                const struct command_handler *handler, void *arg,
                                struct error *err);
struct operation *command_follow(const struct command_selector *which,
                                 const struct command_handler *handler, void *arg,
                                 struct error *err);

struct operation *command_list(struct session *session, const struct caller *caller,
                               command_list_fn *done, void *arg, struct error *err);

/* SIGKILL ends all that it started; any other signal goes to its process group. */
struct operation *command_signal(const struct command_selector *which, int signal,
                                 operation_done_fn *done, void *arg, struct error *err);

/* Write to the operation, then end it. With `close_after`, the command then reads end of file. */
struct operation *command_input(const struct command_selector *which, bool close_after,
                                struct input_handler handler, void *arg, struct error *err);

struct operation *command_resize(const struct command_selector *which, struct terminal_size size,
                                 operation_done_fn *done, void *arg, struct error *err);
