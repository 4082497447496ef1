/* What is asked of pods once they are launched. */
#include "manager/engine/kubernetes/internal.h"

/* A stream shows a container's end at once, and its node reports it within about this long. */
enum { STATUS_LAG_MS = 3000 };

struct container_place cluster_locate(struct engine *engine, const char *name)
{
    const struct pod *pod = pod_find(((struct cluster *)engine)->pods, name);

    if (!pod)
        return (struct container_place){0};
    return (struct container_place){.node = pod->status.node,
                                    .image_id = pod->status.image_id,
                                    .shortage =
                                        pod->status.stage == POD_UNPLACED ? pod->status.why : NULL};
}

static void fate_tell(struct task *task, const struct api_reply *reply)
{
    struct pod *pod = pod_find(task->cluster->pods, task->subject);
    struct container_fate fate = {.state = pod ? CONTAINER_RUNNING : CONTAINER_GONE};

    if (pod && pod->status.stage == POD_ENDED) {
        fate = (struct container_fate){pod->status.state, pod->status.exit_code, pod->status.why};
    } else if (pod && pod->stream.ended_at_ms) {
        int64_t doubt_ms = pod->stream.ended_at_ms + STATUS_LAG_MS - monotonic_ms();
        if (doubt_ms > 0) {
            task_wait(task, fate_tell, pod, doubt_ms);
            return;
        }
    }
    task->done.fate(fate, NULL, task->arg);
    task_free(task);
}

static void pod_received(struct task *task, const struct api_reply *reply)
{
    if (reply->err && reply->status != 404) {
        task_fail(task, reply->err);
        return;
    }
    if (reply->err)
        pod_bury(task->cluster->pods, task->subject);
    else
        pod_observe(task->cluster->pods, reply->body);
    fate_tell(task, reply);
}

/* The watch answers, unless it is cut. */
void cluster_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_FATE, name, arg);
    scoped_free char *path = pods_path(task->cluster->pods, name);

    task->done.fate = done;
    if (pods_problem(task->cluster->pods))
        task_send(task, pod_received,
                  (struct api_request){.method = "GET", .path = path, .timeout_ms = QUICK_MS});
    else
        task_wait(task, fate_tell, NULL, 0);
}

static void cpu_read(struct task *task, const struct api_reply *reply)
{
    task->done.usage(reply->err ? 0 : exec_cpu_us(task->exec), reply->err, task->arg);
    task_free(task);
}

/* The kubelet's own figures would take a right over nodes. A new process reads the cgroup instead,
 * which user code can no more tamper with than with the relay. */
void cluster_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_USAGE, name, arg);

    task->done.usage = done;
    task_exec(task, cpu_read, EXEC_CPU);
}

static void removal_received(struct task *task, const struct api_reply *reply)
{
    bool is_gone = !reply->err || reply->status == 404;

    if (is_gone)
        pod_bury(task->cluster->pods, task->subject);
    task_acknowledge(task, &(struct api_reply){.err = is_gone ? NULL : reply->err});
}

/* With no grace, the object goes at once even if its node is lost. A node ends any pod that the API
 * server no longer has. */
void cluster_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_PLAIN, name, arg);
    scoped_free char *pod = pods_path(task->cluster->pods, name);
    scoped_free char *path = xasprintf("%s?gracePeriodSeconds=0", pod);

    task->done.plain = done;
    task_send(task, removal_received,
              (struct api_request){.method = "DELETE", .path = path, .timeout_ms = SLOW_MS});
}

static void names_tell(struct task *task, const struct api_reply *reply)
{
    const struct pods *pods = task->cluster->pods;
    const struct pod *first = pods_problem(pods) ? NULL : pods_first(pods);
    scoped_free const char **names = xcalloc(HASH_COUNT(first), sizeof *names);
    size_t count = 0;

    for (const struct pod *pod = first; pod; pod = pod->hh.next) {
        if (!pod->deleted_ms && equal(pod->instance, task->subject))
            names[count++] = pod->name;
    }
    task->done.names(names, count, pods_problem(pods), task->arg);
    task_free(task);
}

void cluster_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_NAMES, instance, arg);

    task->done.names = done;
    task_wait(task, names_tell, NULL, 0);
}
