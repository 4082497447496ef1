/* The ways in which a task waits, and ends. */
#include "common/wire/timer.h"
#include "manager/engine/kubernetes/internal.h"

/* A daemon that restarts connects to all its pods, and each exec costs the API server and a node.
 */
enum { MOST_EXECS_OPENING = 32 };

static struct exec_queue *queue_of(const struct task *task)
{
    return &task->cluster->exec_queues[task->purpose];
}

static void task_unfollow(struct task *task)
{
    if (task->is_following)
        LIST_REMOVE(&task->follower, link);
    task->is_following = false;
    event_del(task->follower.event);
}

static void wait_ended(evutil_socket_t fd, short what, void *arg)
{
    struct task *task = arg;

    task_unfollow(task);
    task->step(task, &(struct api_reply){0});
}

struct task *task_new(struct engine *engine, enum task_kind kind, const char *subject, void *arg)
{
    struct cluster *cluster = (struct cluster *)engine;
    struct task *task = xcalloc(1, sizeof *task);

    *task = (struct task){.cluster = cluster,
                          .subject = xstrdup_or_null(subject),
                          .kind = kind,
                          .arg = arg,
                          .follower.event = evtimer_new(cluster->base, wait_ended, task)};
    TAILQ_INSERT_TAIL(&cluster->tasks, task, link);
    return task;
}

void task_free(struct task *task)
{
    struct cluster *cluster = task->cluster;

    if (task->turn == EXEC_QUEUED)
        TAILQ_REMOVE(&queue_of(task)->waiting, task, queue_link);
    TAILQ_REMOVE(&cluster->tasks, task, link);
    task_unfollow(task);
    event_free(task->follower.event);
    api_cancel(task->call);
    exec_free(task->exec);
    json_decref(task->manifest);
    free(task->subject);
    free(task);
}

void task_fail(struct task *task, const struct error *err)
{
    switch (task->kind) {
    case TASK_PLAIN:
        task->done.plain(err, task->arg);
        break;
    case TASK_IMAGE:
        task->done.image((struct engine_image){0}, err, task->arg);
        break;
    case TASK_STREAM:
        task->done.stream(NULL, err, task->arg);
        break;
    case TASK_FATE:
        task->done.fate((struct container_fate){0}, err, task->arg);
        break;
    case TASK_USAGE:
        task->done.usage(0, err, task->arg);
        break;
    case TASK_NAMES:
        task->done.names(NULL, 0, err, task->arg);
        break;
    }
    task_free(task);
}

void task_acknowledge(struct task *task, const struct api_reply *reply)
{
    task->done.plain(reply->err, task->arg);
    task_free(task);
}

static void reply_received(const struct api_reply *reply, void *arg)
{
    struct task *task = arg;

    task->call = NULL;
    task->step(task, reply);
}

void task_send(struct task *task, task_step_fn *step, struct api_request request)
{
    task->step = step;
    task->call = api_send(task->cluster->api, request, reply_received, task);
}

void task_wait(struct task *task, task_step_fn *step, struct pod *pod, int64_t ms)
{
    task->step = step;
    task->is_following = pod != NULL;
    if (pod)
        LIST_INSERT_HEAD(&pod->followers, &task->follower, link);
    timer_start(task->follower.event, ms);
}

void task_renew_pods(struct task *task, task_step_fn *step)
{
    task->step = step;
    task->is_following = true;
    pods_renew(task->cluster->pods, &task->follower);
}

static exec_settled_fn exec_settled;

static void execs_advance(const struct cluster *cluster, struct exec_queue *queue)
{
    while (queue->opening < MOST_EXECS_OPENING && !TAILQ_EMPTY(&queue->waiting)) {
        struct task *task = TAILQ_FIRST(&queue->waiting);
        scoped_free char *path = pods_path(cluster->pods, task->subject);
        TAILQ_REMOVE(&queue->waiting, task, queue_link);
        task->turn = EXEC_OPENING;
        queue->opening++;
        task->exec =
            exec_start(cluster->base, cluster->api, path, task->purpose, exec_settled, task);
    }
}

static void exec_settled(const struct error *err, void *arg)
{
    struct task *task = arg;

    task->turn = EXEC_UNWANTED;
    queue_of(task)->opening--;
    execs_advance(task->cluster, queue_of(task));
    if (err) {
        exec_free(task->exec);
        task->exec = NULL;
    }
    task->step(task, &(struct api_reply){.err = err});
}

void task_exec(struct task *task, task_step_fn *step, enum exec_purpose purpose)
{
    task->step = step;
    task->purpose = purpose;
    task->turn = EXEC_QUEUED;
    TAILQ_INSERT_TAIL(&queue_of(task)->waiting, task, queue_link);
    execs_advance(task->cluster, queue_of(task));
}
