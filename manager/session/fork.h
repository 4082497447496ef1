/* Copies of a session, streamed from its sandbox into theirs, so that nothing is stored. A copy has
 * the original's tenant, user, policy, labels and kind of deadline, but no name and no token. */
#pragma once

#include "manager/session/session.h"

enum { MOST_FORKS = 100 };

struct fork;

struct fork_options {
    int64_t count;     /* 1 to MOST_FORKS */
    int64_t ttl_ms;    /* 0 gives each the original's, if it has one */
    bool issues_token; /* as in session_options */
};

/* Runs once, from the loop; the fork is already gone. There are all of the copies, or with `err`
 * none. */
typedef void fork_done_fn(struct session *const *copies, size_t count, const struct error *err,
                          void *arg);

/* A use of the session. NULL, with `err` set, if it is refused at once. */
struct fork *fork_start(struct session *session, const struct caller *caller,
                        const struct fork_options *options, fork_done_fn *done, void *arg,
                        struct error *err);

/* The callback will not run, and no copy is left. */
void fork_cancel(struct fork *fork);
