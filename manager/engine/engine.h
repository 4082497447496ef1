/* A container engine, behind a table of functions.
 *
 * Every call is asynchronous and has a deadline. Its callback runs exactly once, from the loop,
 * never from inside the call. ERR_UNAVAILABLE means that the engine itself did not answer. */
#pragma once

#include <event2/event.h>

#include "manager/engine/stream.h"
#include "manager/policy/policy.h"

struct engine;

/* `result` is borrowed, and NULL when `err` is not. */
typedef void engine_done_fn(json_t *result, const struct error *err, void *arg);

/* On success the callee owns `stream`. */
typedef void engine_attached_fn(struct engine_stream *stream, const struct error *err, void *arg);

/* The engine adds the whole lock-down to this. It is read only during the call. */
struct container_spec {
    const char *name;
    const char *instance; /* the daemon's own id, as a label */
    const char *image_id;
    const struct policy *policy;
    const char *snapshot; /* a volume to mount read-only; or NULL */
    bool makes_snapshot;  /* the volume is made if need be, and is its writable home instead */
};

struct engine_ops {
    /* Agrees on a version. Gives {version, api_version, cgroup_version, kernel, architecture,
     * cpus, memory_bytes, rootless, selinux, unconfined_by_default, runtimes: [names],
     * cannot_enforce: [what]}, and `unsuitable`, the reason, if no policy can ever run on it. */
    void (*probe)(struct engine *engine, engine_done_fn *done, void *arg);
    void (*ping)(struct engine *engine, engine_done_fn *done, void *arg);
    /* {id, is_paddock}; ERR_NOT_FOUND if the engine does not have it. Nothing is ever pulled. */
    void (*image)(struct engine *engine, const char *image, engine_done_fn *done, void *arg);

    /* Fails if the engine warns that it dropped a limit. The container may exist all the same. */
    void (*create)(struct engine *engine, const struct container_spec *spec, engine_done_fn *done,
                   void *arg);
    void (*attach)(struct engine *engine, const char *name, engine_attached_fn *done, void *arg);
    void (*start)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    void (*set_memory)(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                       void *arg);
    /* {running}, and for one that is not, what is still known of {exit_code, killed,
     * out_of_memory}. A container that is gone is no error. */
    void (*inspect)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    /* {cpu_us}, since the container started. */
    void (*usage)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    /* Succeeds if the container is gone, or going. */
    void (*remove)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    /* The names of all containers with this instance's label. */
    void (*list)(struct engine *engine, const char *instance, engine_done_fn *done, void *arg);

    /* The same two for volumes. One that a container has mounted is not removed. */
    void (*remove_volume)(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
    void (*list_volumes)(struct engine *engine, const char *instance, engine_done_fn *done,
                         void *arg);

    /* Fails every call still under way, running its callback now, and frees the engine. Those
     * callbacks must start no new call. */
    void (*free)(struct engine *engine);
};

struct engine {
    const struct engine_ops *ops;
};

/* Docker, at a DOCKER_HOST value, or for NULL or "" where docker_host.h finds it. Only unix sockets
 * are accepted. It connects at the first call, which must be `probe`. */
struct engine *docker_new(struct event_base *base, const char *host, struct error *err);

/* Whether an engine, as `probe` described it, can enforce all of a policy. */
bool engine_can_enforce(const json_t *info, const struct policy *policy, struct error *err);
