/* One container, and our end of its channel.
 *
 *   launch, hello, first kernel ─→ attached ←──→ detached
 *                │                    │             │
 *                └────────────────→ closed ←────────┘ ─→ removed
 *
 * A lost connection is not a lost container: the sandbox asks the engine which it is, and attaches
 * again, with backoff, for as long as the container runs. */
#pragma once

#include "manager/engine/engine.h"
#include "manager/sandbox/call.h"
#include "manager/sandbox/lockdown.h"
#include "manager/sandbox/reply_start.h"

struct sandbox;

enum sandbox_fate {
    SANDBOX_FAILED_TO_START,
    SANDBOX_KILLED,        /* from outside, through the engine */
    SANDBOX_OUT_OF_MEMORY, /* the guest itself was killed for it */
    SANDBOX_EXPIRED,       /* the guest reached one of its own deadlines */
    SANDBOX_VANISHED,      /* evicted, lost with its node, or the engine does not say how */
    SANDBOX_MISBEHAVED,    /* it broke the channel's rules */
};

/* These run from the loop, and none runs after sandbox_close(). */
struct sandbox_handler {
    /* It takes calls: for the first time, or again. */
    void (*attached)(void *arg);
    /* Its calls are about to fail with ERR_UNAVAILABLE. */
    void (*detached)(void *arg);
    /* The callee must close it, or remove it. */
    void (*ended)(enum sandbox_fate fate, const struct error *why, void *arg);
    /* Only if its spec `awaits_snapshot`: which file to start from, now that it has a node; or
     * NULL. */
    const char *(*choose_snapshot)(struct container_place place, void *arg);
};

struct sandbox *sandbox_create(struct event_base *base, struct engine *engine,
                               const struct sandbox_spec *spec,
                               const struct sandbox_handler *handler, void *arg);

/* A container that an earlier daemon made. It starts detached. */
struct sandbox *sandbox_adopt(struct event_base *base, struct engine *engine, const char *name,
                              const struct sandbox_handler *handler, void *arg);

void sandbox_set_handler(struct sandbox *box, const struct sandbox_handler *handler, void *arg);

const char *sandbox_name(const struct sandbox *box);
/* All zero, with no languages, for an adopted sandbox. */
const struct sandbox_baseline *sandbox_baseline(const struct sandbox *box);
/* All NULL on an engine with one host. */
struct container_place sandbox_place(const struct sandbox *box);
bool sandbox_is_attached(const struct sandbox *box);
/* Whether a sandbox_measure() has yet to answer. */
bool sandbox_is_being_measured(const struct sandbox *box);

/* Takes `request`. `handler` may be NULL, to ignore the reply. Returns NULL, with `err` set, while
 * the sandbox is not attached or has too many calls. */
struct call *sandbox_call(struct sandbox *box, json_t *request, const struct call_handler *handler,
                          void *arg, struct error *err);

/* Asks the guest for a sign of life, and treats none within `ms` as a lost connection. It does not
 * count as activity for a leased sandbox's idle limit. */
void sandbox_check(struct sandbox *box, int64_t ms);

/* Ends it as SANDBOX_MISBEHAVED. Its `ended` callback runs before this returns. */
void sandbox_condemn(struct sandbox *box, const char *what);

/* The engine's own calls, on this container. `done` always runs, and before `removed` does. */
void sandbox_set_memory(struct sandbox *box, int64_t bytes, engine_done_fn *done, void *arg);
/* `cpu_us` is all that it has used since it started, by the engine's count. */
void sandbox_measure(struct sandbox *box, engine_usage_fn *done, void *arg);

/* Just before closing it: asks the guest to stop its processes, since removal may take a while. */
void sandbox_halt(struct sandbox *box);

/* Sets the error for a sandbox that is detached, and returns false. */
bool sandbox_unreachable(struct error *err);

/* Disconnects for good, and fails every call with `why`, now; NULL says that it was removed. The
 * container keeps running. */
void sandbox_close(struct sandbox *box, const struct error *why);

/* Closes it and removes the container, retrying until the engine agrees. `removed` then runs from
 * the loop, and calls sandbox_free(). */
void sandbox_remove(struct sandbox *box, void (*removed)(void *arg), void *arg);

/* It must be closed, with no engine call under way: removed, or outliving the engine. */
void sandbox_free(struct sandbox *box);
