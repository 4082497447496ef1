/* A context is a named place to run cells, one at a time. It keeps a kernel running, replaces
 * one that dies, and remembers a loss of variables until a reply has admitted it. */
#pragma once

#include "images/guest/backlog.h"
#include "images/guest/cell.h"
#include "images/guest/channel.h"
#include "images/guest/kernel.h"

struct context {
    char *id, *language, *folder;
    struct kernel *kernel;  /* NULL between kernels */
    json_t *greeting;       /* the kernel's ready message; NULL until then */
    struct cell *cell;      /* the cell that runs or waits for the kernel; or NULL */
    bool has_state;         /* this kernel has run a cell */
    const char *state_lost; /* how an idle kernel with variables died; or NULL */
    int64_t oom_kills;      /* the container's count when this kernel was last seen alive */
    int spawn_attempts;
    struct alarm *respawn;
    struct backlog backlog;
    char last_errors[1024]; /* the end of a starting kernel's stderr, in case it fails */
    TAILQ_HEAD(, waiter) waiters;
    TAILQ_ENTRY(context) link;
};

/* Starts the context named "default". */
void contexts_start(void);

bool contexts_busy(void);

/* At the lease: replaces the waiting kernel if it cannot take on the session's environment. */
void contexts_adopt_environment(void);

/* A new array of {id, language, folder, cell}. */
json_t *contexts_describe(void);

/* The context that the request names. If there is none, fails the stream and returns NULL. */
struct context *context_for(struct stream *stream, const json_t *request);

/* Gives an idle context its next cell, which begins as soon as a kernel is ready. */
void context_assign(struct context *context, struct cell *cell);
