/* The seam between Paddock and whatever runs its containers. Each engine has a folder here, and
 * passes tests/unit/engine_contract.c. Nothing outside this folder knows which one runs.
 *
 * A function that takes `done` is asynchronous and has a deadline. Its arguments are read only
 * during the call. `done` runs exactly once, from the loop, never from inside the call; it borrows
 * the result, which is empty when `err` is set. ERR_UNAVAILABLE means that the engine itself did
 * not answer, and the call may or may not have had its effect. A function that is marked optional
 * is NULL in an engine that has no use for it. */
#pragma once

#include <event2/event.h>

#include "manager/engine/plan.h"
#include "manager/engine/stream.h"
#include "manager/policy/policy.h"

struct engine;

/* What the last successful `probe` found. The engine owns the texts, until the next one. */
struct engine_facts {
    const char *version;
    const char *summary;               /* one line for operators: its version, setup and size */
    const char *guards;                /* what `can_enforce` vouches for, such as "memory limits" */
    const char *unsuitable;            /* why no policy can ever run on it, with the fix; or NULL */
    const char *kernel, *cpu_features; /* of its one host, or empty; only ever compared */
    const char *no_snapshots;          /* why it has no place for them, with the fix; or NULL */
};

struct engine_capacity {
    int64_t memory, memory_available; /* bytes; both 0 where `locate` says when there is no room */
    int64_t millicpus;                /* the most that one sandbox can be given */
    int64_t concurrent_starts;        /* at least 2; more at once would be no faster */
    int64_t start_timeout_ms;         /* from a launch to a ready kernel, at worst */
    int64_t usage_gap_ms; /* how often `usage` is worth its cost, with no quota to keep */
};

struct engine_image {
    const char *id;
    bool starts_guest; /* its own program is GUEST_PROGRAM */
};

enum container_state {
    CONTAINER_RUNNING,
    CONTAINER_KILLED,        /* from outside Paddock */
    CONTAINER_OUT_OF_MEMORY, /* its first process was killed for that */
    CONTAINER_EXITED,
    CONTAINER_EVICTED, /* by the engine, or lost with its node */
    CONTAINER_GONE,    /* the engine does not know how, or never had it */
};

struct container_fate {
    enum container_state state;
    int exit_code;   /* for CONTAINER_EXITED */
    const char *why; /* for CONTAINER_EVICTED: a clause, such as "its node stopped answering" */
};

/* The engine owns the texts, until the loop turns. Each is NULL until it is known. */
struct container_place {
    const char *node;
    const char *image_id; /* what the image's name means on that node */
    const char *shortage; /* why no node takes it yet. Its launch waits for as long as that lasts */
};

struct engine_volume {
    const char *name;
    const char *purpose;   /* its PURPOSE_LABEL; or NULL */
    const char *container; /* its CONTAINER_LABEL; or NULL */
};

typedef void engine_done_fn(const struct error *err, void *arg);
typedef void engine_image_fn(struct engine_image image, const struct error *err, void *arg);
/* The callee owns `stream`, and sets its callbacks at once. */
typedef void engine_stream_fn(struct engine_stream *stream, const struct error *err, void *arg);
typedef void engine_fate_fn(struct container_fate fate, const struct error *err, void *arg);
typedef void engine_usage_fn(int64_t cpu_us, const struct error *err, void *arg);
typedef void engine_names_fn(const char *const *names, size_t count, const struct error *err,
                             void *arg);
typedef void engine_volumes_fn(const struct engine_volume *volumes, size_t count,
                               const struct error *err, void *arg);
/* `topic` is one word, such as "selinux". */
typedef void engine_advice_fn(const char *topic, const char *advice, void *arg);

/* How an engine keeps the `done` of a call that is under way. */
union engine_callback {
    engine_done_fn *plain;
    engine_image_fn *image;
    engine_stream_fn *stream;
    engine_fate_fn *fate;
    engine_usage_fn *usage;
    engine_names_fn *names;
    engine_volumes_fn *volumes;
};

struct engine_ops {
    /* Renews the engine's facts. One must succeed before any other call but `free`. */
    void (*probe)(struct engine *engine, engine_done_fn *done, void *arg);
    /* Only asks whether it answers. */
    void (*ping)(struct engine *engine, engine_done_fn *done, void *arg);

    /* These three answer at once, from what the engine last learnt. */
    struct engine_capacity (*capacity)(struct engine *engine);
    bool (*can_enforce)(const struct engine *engine, const struct policy *policy,
                        struct error *err);
    /* Optional. Calls `tell` for each thing that an operator may still have to do for this policy.
     */
    void (*advise)(const struct engine *engine, const struct policy *policy, engine_advice_fn *tell,
                   void *arg);

    /* ERR_NOT_FOUND if the engine does not have it. One whose nodes pull images gives the name as
     * the id, and leaves it to `launch` to refuse an image or a runtime. */
    void (*image)(struct engine *engine, const char *image, engine_image_fn *done, void *arg);

    /* Makes and starts a container, and gives a stream that has missed none of its output. It fails
     * rather than drop a part of the plan. After a failure, the container may exist all the same,
     * so the caller removes it. */
    void (*launch)(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                   void *arg);
    /* Cuts short the launch of that name, if one is under way. Its `done` still runs. */
    void (*abandon)(struct engine *engine, const char *name);
    /* Optional, for an engine with many nodes. It answers at once. */
    struct container_place (*locate)(struct engine *engine, const char *name);
    /* A new stream to a running container, which may begin in the middle of its output. */
    void (*connect)(struct engine *engine, const char *name, engine_stream_fn *done, void *arg);
    /* The end of a stream does not say whether its container ended. This does. */
    void (*inspect)(struct engine *engine, const char *name, engine_fate_fn *done, void *arg);
    /* Optional. Without it, a session that wants less memory gets a container of its own. */
    void (*set_memory)(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                       void *arg);
    /* All the CPU time that it has used. */
    void (*usage)(struct engine *engine, const char *name, engine_usage_fn *done, void *arg);
    /* Succeeds if the container is gone, or going. Its launch must have ended. */
    void (*remove)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    /* Every container whose INSTANCE_LABEL is `instance`, running or not. */
    void (*list)(struct engine *engine, const char *instance, engine_names_fn *done, void *arg);

    /* Optional, as a pair. A removal fails while a container has the volume mounted. */
    void (*remove_volume)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    void (*list_volumes)(struct engine *engine, const char *instance, engine_volumes_fn *done,
                         void *arg);

    /* Fails every call still under way, running its callback now, and frees the engine. Those
     * callbacks must start no new call. Containers run on, and streams stay open. */
    void (*free)(struct engine *engine);
};

struct engine {
    const struct engine_ops *ops;
    const char *name; /* as in its kind */
    struct engine_facts facts;
};

/* From paddockd's flags. Each text may be NULL. */
struct engine_options {
    const char *kubeconfig, *namespace, *snapshot_claim;
    const char *oci_root, *oci_images, *oci_cgroup;
    double overcommit;
};

struct engine_kind {
    const char *id;   /* a word for flags, logs and reports, such as "docker" */
    const char *name; /* for sentences, such as "Docker" */
    const char *help; /* a sentence on how it is found, for --help */
    /* Finds it from the options and the environment, but does not reach it yet. */
    struct engine *(*open)(struct event_base *base, const struct engine_options *options,
                           struct error *err);
    /* Optional. Sets this process's environment so that images/build-image builds where `open` will
     * look. */
    bool (*prepare_image_build)(struct error *err);
};

/* The one that builds images, and that a daemon uses unless it is told otherwise. */
extern const struct engine_kind *const default_engine;

/* Every kind, then NULL. Only the daemon is built with them all. */
extern const struct engine_kind *const engine_kinds[];
