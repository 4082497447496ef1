/* What the OCI engine's own files share. There is no service to ask: the truth is in the root
 * folder, and each of the engine's functions is a job that blocks a worker thread. */
#pragma once

#include <stdatomic.h>

#include "common/json.h"
#include "manager/engine/engine.h"
#include "manager/engine/oci/syscalls.h"
#include "manager/engine/this_host.h"
#include "manager/workers/workers.h"

/* Jobs read only what is set before the first of them, and `is_closing`. */
struct oci {
    struct engine engine;
    struct event_base *base;
    char *root, *cgroup;         /* those of the containers are below these */
    char *archives;              /* NULL to take images from Docker */
    char *monitor, *crun, *runc; /* programs; one of the runtimes may be NULL */
    struct syscall_filter filter;
    bool has_own_users; /* the daemon is root only in a user namespace */
    int64_t opened_at_ms;
    atomic_bool is_closing;

    /* Apart, so that no launch waits behind a removal or an unpacking. */
    struct workers *quick, *slow;
    struct lane images;
    LIST_HEAD(, job) jobs;
    char *version, *summary, *kernel, *cpu_features;
    int64_t memory, cpus;
    struct memory_reading memory_reading;
};

struct job;

struct job_kind {
    /* On a worker. False with the job's `err` set. */
    bool (*run)(struct job *job);
    /* Then on the loop, whether it ran or not. It calls `done`. */
    void (*answer)(struct job *job, const struct error *err);
    enum { QUICK_JOB, SLOW_JOB } speed;
};

struct job {
    struct step step;
    struct lane lane;
    const struct job_kind *kind;
    struct oci *oci;
    char *subject;  /* the container, volume, image or instance; or NULL */
    void *detail;   /* its kind's own */
    json_t *result; /* or NULL */
    int64_t number; /* an input or a result */
    int fd;         /* a result; or -1 */
    struct container_fate fate;
    bool is_abandoned;
    struct error err;
    union engine_callback done;
    void *arg;
    LIST_ENTRY(job) link;
};

/* job.c */
struct job *job_new(struct engine *engine, const struct job_kind *kind, const char *subject,
                    union engine_callback done, void *arg);
/* Jobs of one `lane` run in turn. NULL gives it a lane of its own. */
void job_submit(struct job *job, struct lane *lane);
/* The `answer` of a job that has no result. */
void job_acknowledge(struct job *job, const struct error *err);

/* probe.c */
void oci_probe(struct engine *engine, engine_done_fn *done, void *arg);
void oci_ping(struct engine *engine, engine_done_fn *done, void *arg);
struct engine_capacity oci_capacity(struct engine *engine);
bool oci_can_enforce(const struct engine *engine, const struct policy *policy, struct error *err);
/* The program for a policy's `runtime`, which may be NULL. NULL if there is no such program. */
const char *oci_runtime(const struct oci *oci, const char *name);

/* images.c */
void oci_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg);

/* launch.c */
void oci_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                void *arg);
void oci_abandon(struct engine *engine, const char *name);

/* containers.c */
void oci_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg);
void oci_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg);
void oci_set_memory(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                    void *arg);
void oci_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg);
void oci_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
void oci_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg);
/* The `answer` of a job whose `fd` is the channel of the container that is its subject. */
void stream_answer(struct job *job, const struct error *err);

/* volumes.c */
void oci_remove_volume(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
void oci_list_volumes(struct engine *engine, const char *instance, engine_volumes_fn *done,
                      void *arg);
