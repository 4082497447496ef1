/* A context is a named place to run cells, one at a time. It keeps a kernel running, replaces
 * one that dies, and remembers a loss of variables until a reply has admitted it. */
#pragma once

#include "images/guest/cell.h"

struct context {
    char *id, *folder;
    const struct language *language;
    struct kernel *kernel;  /* NULL between kernels */
    json_t *greeting;       /* the kernel's ready message; NULL until then */
    struct cell *cell;      /* the cell that runs or waits for the kernel; or NULL */
    bool has_state;         /* this kernel has run a cell */
    const char *state_lost; /* how an idle kernel with variables died; or NULL */
    int spawn_attempts;
    struct alarm *respawn;
    struct backlog backlog;
    char last_errors[1024]; /* the end of a starting kernel's stderr, in case it fails */
    TAILQ_HEAD(, waiter) waiters;
    TAILQ_ENTRY(context) link;
};

/* It has no kernel until something needs one. */
struct context *context_new(const char *id, const struct language *language, const char *folder);

/* A new {id, language, folder, cell, kernel}. */
json_t *context_describe(const struct context *context);

/* Starts a kernel, unless there is one. */
void context_ensure_kernel(struct context *context);

/* Adopts the stream until a kernel is ready, or has failed to start. */
void context_reply_when_ready(struct context *context, struct stream *stream);

/* Gives an idle context its next cell, which begins as soon as a kernel is ready. */
void context_run(struct context *context, struct stream *stream, json_t *request);

/* Kills the kernel, and cancels the cell with `why`. No later reply reports lost variables. */
void context_clear(struct context *context, const char *why);

/* Fails the streams that wait for a kernel. */
void context_fail_waiters(struct context *context, const char *why);

/* It must be clear, with no stream waiting. */
void context_free(struct context *context);
