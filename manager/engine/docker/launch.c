/* A launch is three requests: create, attach, start. Attaching first catches the last words of a
 * guest that dies at once. */
#include "manager/engine/docker/demultiplexer.h"
#include "manager/engine/docker/internal.h"
#include "manager/engine/docker/request.h"

static void attach(struct docker_call *call, docker_step_fn *step)
{
    struct transport_request request = {
        .method = "POST", .timeout_ms = 4 * QUICK_MS, .upgrade = true};

    docker_send(call, step, request, "/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1",
                call->subject);
}

static bool attach_succeeded(const struct docker_reply *reply, struct error *err)
{
    if (!docker_agreed(reply, err))
        return false;
    return reply->fd >= 0 ||
           error_set(err, ERR_INTERNAL,
                     "Docker did not upgrade the attach connection; a proxy of its socket must "
                     "pass upgrades on");
}

static void stream_hand_over(const struct docker_call *call, int fd)
{
    call->done.stream(socket_stream_new(call->docker->base, fd, demultiplexer_new()), NULL,
                      call->arg);
}

static void launch_fail(struct docker_call *call, const struct error *err)
{
    LIST_REMOVE(call, link);
    fd_release(&call->fd);
    call->done.stream(NULL, err, call->arg);
}

static bool launch_is_wanted(const struct docker_call *call, struct error *err)
{
    return !call->is_abandoned || error_set(err, ERR_ENDED, "its launch was abandoned");
}

static void launch_started(struct docker_call *call, const struct docker_reply *reply)
{
    struct error err;

    if (!docker_agreed(reply, &err)) {
        launch_fail(call, &err);
        return;
    }
    LIST_REMOVE(call, link);
    stream_hand_over(call, call->fd);
}

static void launch_attached(struct docker_call *call, const struct docker_reply *reply)
{
    struct error err;

    call->fd = reply->fd;
    if (attach_succeeded(reply, &err) && launch_is_wanted(call, &err))
        docker_send(call, launch_started, docker_post(NULL), "/containers/%s/start", call->subject);
    else
        launch_fail(call, &err);
}

static void launch_created(struct docker_call *call, const struct docker_reply *reply)
{
    struct error err;

    if (docker_agreed(reply, &err) && launch_is_wanted(call, &err))
        attach(call, launch_attached);
    else
        launch_fail(call, &err);
}

void docker_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                   void *arg)
{
    struct docker_call *call = docker_call_new(engine, plan->name, arg);
    scoped_json *request = docker_create_request(plan, &call->docker->info);

    call->done.stream = done;
    LIST_INSERT_HEAD(&call->docker->launches, call, link);
    docker_send(call, launch_created, docker_post(request), "/containers/create?name=%s",
                plan->name);
}

/* The request that is out is left to finish, or a removal could overtake it. */
void docker_abandon(struct engine *engine, const char *name)
{
    struct docker_call *call;

    LIST_FOREACH(call, &((struct docker *)engine)->launches, link)
        call->is_abandoned |= equal(call->subject, name);
}

static void connect_attached(struct docker_call *call, const struct docker_reply *reply)
{
    struct error err;

    if (attach_succeeded(reply, &err))
        stream_hand_over(call, reply->fd);
    else
        call->done.stream(NULL, &err, call->arg);
}

void docker_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);

    call->done.stream = done;
    attach(call, connect_attached);
}
