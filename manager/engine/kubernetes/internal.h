/* What the Kubernetes engine's own files share. */
#pragma once

#include "manager/engine/kubernetes/manifest.h"
#include "manager/engine/kubernetes/pods.h"

enum { QUICK_MS = 5000, SLOW_MS = 60000 };

struct task;
TAILQ_HEAD(tasks, task);

struct exec_queue {
    struct tasks waiting;
    int opening;
};

struct cluster {
    struct engine engine;
    struct event_base *base;
    struct api *api;
    struct pods *pods;
    double overcommit;
    char *snapshot_claim, *version, *summary;
    struct tasks tasks;
    struct exec_queue exec_queues[EXEC_PURPOSES]; /* so that readings never hold up a channel */
};

/* Which member of the task's `done` is set. */
enum task_kind { TASK_PLAIN, TASK_IMAGE, TASK_STREAM, TASK_FATE, TASK_USAGE, TASK_NAMES };

/* Each step asks for the next, or ends the task. `reply` has only `err` after an exec, and is empty
 * after a wait. */
typedef void task_step_fn(struct task *task, const struct api_reply *reply);

/* One of the engine's functions, under way. It waits for one thing at a time. */
struct task {
    struct cluster *cluster;
    char *subject; /* the container or the image; or NULL */
    enum task_kind kind;
    union engine_callback done;
    void *arg;
    task_step_fn *step;
    struct api_call *call;
    struct follower follower; /* its event also ends a wait for time */
    bool is_following;
    struct exec *exec;
    enum exec_purpose purpose;
    enum { EXEC_UNWANTED, EXEC_QUEUED, EXEC_OPENING } turn;
    TAILQ_ENTRY(task) link, queue_link;

    /* Only for a launch. */
    json_t *manifest;
    bool is_abandoned;
    int64_t patient_until_ms; /* with the stage that it is at */
    enum pod_stage stage;
};

/* task.c */
struct task *task_new(struct engine *engine, enum task_kind kind, const char *subject, void *arg);
/* After its callback has run. */
void task_free(struct task *task);
/* Runs its callback with `err`, and frees it. */
void task_fail(struct task *task, const struct error *err);
/* The last step of a task that has no result. */
task_step_fn task_acknowledge;
void task_send(struct task *task, task_step_fn *step, struct api_request request);
/* Until `ms` have passed, or sooner if `pod`, which may be NULL, changes. */
void task_wait(struct task *task, task_step_fn *step, struct pod *pod, int64_t ms);
void task_renew_pods(struct task *task, task_step_fn *step);
/* In the task's pod. If it succeeds, the step finds it in `exec`. */
void task_exec(struct task *task, task_step_fn *step, enum exec_purpose purpose);

/* launch.c */
void cluster_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                    void *arg);
void cluster_abandon(struct engine *engine, const char *name);
void cluster_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg);

/* containers.c */
struct container_place cluster_locate(struct engine *engine, const char *name);
void cluster_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg);
void cluster_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg);
void cluster_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg);
void cluster_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg);

/* probe.c */
void cluster_probe(struct engine *engine, engine_done_fn *done, void *arg);
void cluster_ping(struct engine *engine, engine_done_fn *done, void *arg);
void cluster_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg);
struct engine_capacity cluster_capacity(struct engine *engine);
bool cluster_can_enforce(const struct engine *engine, const struct policy *policy,
                         struct error *err);
