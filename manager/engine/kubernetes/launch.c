/* A launch makes the pod, follows it until it runs, and connects to its guest. */
#include <sys/socket.h>

#include "common/wire/timer.h"
#include "manager/engine/kubernetes/internal.h"
#include "manager/engine/socket_stream.h"

enum {
    QUOTA_RETRY_MS = 2000,
    EXEC_RETRY_MS = 250,
    /* After this long at one stage, a launch asks what is wrong, or stops trying to connect. */
    PATIENCE_MS = 20000,
};

static task_step_fn launch_create, launch_advance;

static struct pod *task_pod(const struct task *task)
{
    return pod_expect(task->cluster->pods, task->subject);
}

static void stream_hand_over(struct task *task, struct engine_stream *stream)
{
    task->done.stream(stream, NULL, task->arg);
    task_free(task);
}

static void exec_hand_over(struct task *task)
{
    struct engine_stream *stream = exec_into_stream(task->exec, &task_pod(task)->stream);

    task->exec = NULL;
    stream_hand_over(task, stream);
}

/* All that is left of a guest that died at its start: a stream that ends, with its last words. */
static struct engine_stream *ended_stream(struct event_base *base, const char *words)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    close(ends[1]);
    struct engine_stream *stream = socket_stream_new(base, ends[0], NULL);
    copy_text(stream->errors, sizeof stream->errors, words ? words : "");
    return stream;
}

static void launch_ended_early(struct task *task, const struct pod_status *status)
{
    bool has_run = status->state == CONTAINER_EXITED || status->state == CONTAINER_OUT_OF_MEMORY;
    struct engine_stream *stream = has_run ? ended_stream(task->cluster->base, status->why) : NULL;
    struct error err;

    if (stream) {
        stream_hand_over(task, stream);
        return;
    }
    error_set(&err, ERR_INTERNAL, "%s", status->why ? status->why : "its pod was deleted");
    task_fail(task, &err);
}

/* The guest may not be listening yet, or may have died with no word from its node so far. */
static void launch_connected(struct task *task, const struct api_reply *reply)
{
    if (!reply->err)
        exec_hand_over(task);
    else if (reply->err->kind == ERR_FORBIDDEN || monotonic_ms() >= task->patient_until_ms)
        task_fail(task, reply->err);
    else
        task_wait(task, launch_advance, task_pod(task), EXEC_RETRY_MS);
}

/* A volume that does not mount, or a sandbox that the runtime cannot make, shows only in events.
 * They are in order, so a warning that is not the last has been got past. */
static void events_received(struct task *task, const struct api_reply *reply)
{
    const json_t *events = json_object_get(reply->body, "items");
    const json_t *last = json_array_get(events, json_array_size(events) - 1);
    const struct pod_status *status = &task_pod(task)->status;
    struct error err;

    if (equal(json_get_text(last, "type", NULL), "Warning") && status->stage == POD_STARTING) {
        error_set(&err, ERR_INTERNAL, "its pod is stuck on node %s: %.600s", status->node,
                  json_get_text(last, "message", ""));
        task_fail(task, &err);
        return;
    }
    task->patient_until_ms = monotonic_ms() + PATIENCE_MS;
    launch_advance(task, reply);
}

static void events_ask(struct task *task)
{
    scoped_free char *pod = pod_name_of(task->subject);
    scoped_free char *path =
        xasprintf("/api/v1/namespaces/%s/events?fieldSelector=involvedObject.name=%s,"
                  "reason!=Scheduled,reason!=FailedScheduling",
                  api_credentials(task->cluster->api)->namespace, pod);

    task_send(task, events_received,
              (struct api_request){.method = "GET", .path = path, .timeout_ms = QUICK_MS});
}

/* Otherwise the task has ended. */
static bool launch_is_wanted(struct task *task)
{
    struct error err;

    if (!task->is_abandoned)
        return true;
    error_set(&err, ERR_ENDED, "its launch was abandoned");
    task_fail(task, &err);
    return false;
}

static void launch_advance(struct task *task, const struct api_reply *reply)
{
    struct pod *pod = task_pod(task);
    const struct pod_status *status = &pod->status;
    struct error err;

    if (!launch_is_wanted(task))
        return;
    if (status->stage != task->stage)
        task->patient_until_ms = monotonic_ms() + PATIENCE_MS;
    task->stage = status->stage;

    if (status->stage == POD_ENDED) {
        launch_ended_early(task, status);
    } else if (status->stage == POD_RUNNING) {
        task_exec(task, launch_connected, EXEC_CHANNEL);
    } else if (status->trouble) {
        error_set(&err, status->trouble, "%s", status->why);
        task_fail(task, &err);
    } else if (status->stage == POD_UNPLACED) {
        task_wait(task, launch_advance, pod, PATIENCE_MS);
    } else if (monotonic_ms() < task->patient_until_ms) {
        task_wait(task, launch_advance, pod, task->patient_until_ms - monotonic_ms());
    } else {
        events_ask(task);
    }
}

/* A full quota is a shortage like any other, and a conflict is two pods that raced to charge it. */
static void launch_created(struct task *task, const struct api_reply *reply)
{
    const char *message = json_get_text(reply->body, "message", "");
    const char *quota = reply->status == 403 ? strstr(message, "exceeded quota") : NULL;
    struct pod_status *status = &task_pod(task)->status;

    if (quota) {
        free(status->why);
        status->why = xstrdup(quota);
    }
    if (quota || equal(json_get_text(reply->body, "reason", NULL), "Conflict")) {
        task_wait(task, launch_create, NULL, task->is_abandoned ? 0 : QUOTA_RETRY_MS);
    } else if (reply->err) {
        task_fail(task, reply->err);
    } else {
        pod_observe(task->cluster->pods, reply->body);
        launch_advance(task, reply);
    }
}

static void launch_create(struct task *task, const struct api_reply *reply)
{
    scoped_free char *all = pods_path(task->cluster->pods, NULL);
    scoped_free char *path = xasprintf("%s?fieldValidation=Strict", all);

    if (launch_is_wanted(task))
        task_send(
            task, launch_created,
            (struct api_request){
                .method = "POST", .path = path, .body = task->manifest, .timeout_ms = SLOW_MS});
}

void cluster_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                    void *arg)
{
    struct task *task = task_new(engine, TASK_STREAM, plan->name, arg);
    struct manifest_settings settings = {task->cluster->overcommit, task->cluster->snapshot_claim};

    task->done.stream = done;
    task->manifest = pod_manifest(plan, &settings);
    launch_create(task, NULL);
}

/* A request that is out is left to finish, or a removal could overtake it. */
void cluster_abandon(struct engine *engine, const char *name)
{
    struct task *task;

    TAILQ_FOREACH(task, &((struct cluster *)engine)->tasks, link) {
        if (!task->manifest || !equal(task->subject, name))
            continue;
        task->is_abandoned = true;
        if (evtimer_pending(task->follower.event, NULL))
            event_schedule(task->follower.event);
    }
}

static void connect_settled(struct task *task, const struct api_reply *reply)
{
    if (reply->err)
        task_fail(task, reply->err);
    else
        exec_hand_over(task);
}

void cluster_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_STREAM, name, arg);

    task->done.stream = done;
    task_exec(task, connect_settled, EXEC_CHANNEL);
}
