/* A context is a named place to run cells, one at a time. It keeps a kernel running, replaces
 * one that dies, and remembers a loss of variables until a reply has admitted it. */
#pragma once

#include "images/guest/cell.h"
#include "images/guest/standby.h"

struct context {
    char *id, *folder;
    char *address; /* where its kernel finds images/state */
    const struct language *language;
    struct kernel *kernel;   /* NULL between kernels */
    struct standby *standby; /* the same */
    json_t *greeting;        /* the kernel's ready message; NULL until then */
    struct cell *cell;       /* the cell that runs or waits for the kernel; or NULL */
    bool has_state;          /* this kernel has run a cell, or was given variables */
    const char *state_lost;  /* how an idle kernel with variables died; or NULL */
    bool is_rolled_back;     /* the cell that is ending killed its kernel, and nothing was lost */
    bool had_state;          /* before the cell that runs */
    int64_t execution_count;
    int64_t generation;    /* changes whenever the variables are lost or cleared */
    bool owes_variables;   /* to a save, as soon as they can be had */
    bool awaits_variables; /* from a load, as soon as a kernel is ready */
    bool is_being_saved;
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

/* Has a fork send the variables to `address`: now, or once a busy context can. With `is_wanted`
 * false, it no longer will. context_end_save() follows, however the save ends. */
void context_offer_variables(struct context *context, bool is_wanted);
void context_end_save(struct context *context);

/* Has the kernel take its variables from `address`. If they did not load, it is replaced. */
void context_take_variables(struct context *context);
void context_end_load(struct context *context, bool is_loaded);

/* Kills the kernel, and cancels the cell with `why`. No later reply reports lost variables. */
void context_clear(struct context *context, const char *why);

/* Fails the streams that wait for a kernel. */
void context_fail_waiters(struct context *context, const char *why);

/* It must be clear, with no stream waiting. */
void context_free(struct context *context);
