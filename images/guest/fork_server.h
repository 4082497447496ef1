/* An interpreter that has started, and forks for each case of a program, so that no case pays for a
 * start. It is their keeper too. It starts while the sandbox holds nothing of the program's, and
 * never has a case's input or output.
 *
 * It has a case's uid. It is not dumpable, which keeps cases from its memory and descriptors, and
 * it forks only while nothing of a case is alive. A case can still kill it, stop it, or change what
 * a fork inherits, such as its priority. Each of those is noticed, and the server is given up.
 *
 * It runs with PADDOCK_FORK_SERVER=1, and its descriptor 3 is a socket of packets:
 *
 *   guest    the instructions of the seccomp filter, to load once it is not dumpable
 *   fork     R, and its pid
 *   guest    C, with a case's descriptors 0 to 2, and a file of its arguments if it has any
 *   server   X, and how the fork ended
 *   server   E, when nothing is left below it
 *   guest    F, for the next fork
 */
#pragma once

#include "images/guest/child.h"

enum fork_server_state {
    FORK_SERVER_NONE, /* processes of an earlier one may be left to sweep */
    FORK_SERVER_STARTING,
    FORK_SERVER_FORKING,
    FORK_SERVER_READY,
    FORK_SERVER_RUNNING,
    FORK_SERVER_REAPING, /* the case has exited, and what it started may not have */
    FORK_SERVER_EMPTY,
};

/* These run from the loop. */
struct fork_server_handler {
    child_exited_fn *exited; /* once for each case; as killed, if the server is lost */
    void (*changed)(void);   /* after any other change of state that the server causes */
};

enum fork_server_state fork_server_state(void);

/* False once one has failed to start, or too many have been lost. */
bool fork_server_may_start(void);

/* With no server and no user process. `argv` has no case's arguments. After a failure there is
 * still none. */
void fork_server_start(const char *const *argv, json_t *env,
                       const struct fork_server_handler *handler);

/* Whether it has started, and no user process is alive but it and a fork that has yet to run. */
bool fork_server_is_alone(void);

/* Whether it is READY, with a fork that is as a new process with that `env` would be. */
bool fork_server_is_intact(const json_t *env);

/* When READY. The caller still owns the descriptors. False, with errno set, on failure. */
bool fork_server_run(const int fds[3], const json_t *arguments);

/* When RUNNING or REAPING: kills the case and all that it started. */
void fork_server_kill_case(void);

/* When EMPTY. */
void fork_server_fork(void);

/* In any state. It kills nothing: a sweep does. */
void fork_server_give_up(void);
