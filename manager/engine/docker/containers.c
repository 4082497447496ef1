/* What is asked of containers once they are launched. */
#include "common/units.h"
#include "manager/engine/docker/internal.h"

enum { EVENT_HISTORY_S = 24 * 3600 };

static void events_received(struct docker_call *call, const struct docker_reply *reply)
{
    if (reply->status == 0)
        call->done.fate((struct container_fate){0}, reply->err, call->arg);
    else
        call->done.fate(docker_fate_read(reply->err ? "" : reply->text), NULL, call->arg);
}

/* A container that removed itself leaves only its events to say why. */
static void state_received(struct docker_call *call, const struct docker_reply *reply)
{
    if (reply->err && reply->status != 404) {
        call->done.fate((struct container_fate){0}, reply->err, call->arg);
        return;
    }
    if (json_get_flag(json_object_get(reply->body, "State"), "Running")) {
        call->done.fate((struct container_fate){.state = CONTAINER_RUNNING}, NULL, call->arg);
        return;
    }
    scoped_free char *filters = docker_filter("container", call->subject);
    long long now_ms = wall_ms();
    docker_send(call, events_received, docker_get(QUICK_MS),
                "/events?since=%lld&until=%lld.%03lld&filters=%s", now_ms / 1000 - EVENT_HISTORY_S,
                now_ms / 1000, now_ms % 1000, filters);
}

void docker_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);

    call->done.fate = done;
    docker_send(call, state_received, docker_get(QUICK_MS), "/containers/%s/json", name);
}

void docker_set_memory(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                       void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);
    scoped_json *request =
        json_pack("{s:I,s:I}", "Memory", (json_int_t)bytes, "MemorySwap", (json_int_t)bytes);

    call->done.plain = done;
    docker_send(call, docker_acknowledge, docker_post(request), "/containers/%s/update", name);
}

static void stats_received(struct docker_call *call, const struct docker_reply *reply)
{
    const json_t *cpu = json_object_get(json_object_get(reply->body, "cpu_stats"), "cpu_usage");
    double cpu_ns = json_number_value(json_object_get(cpu, "total_usage"));

    call->done.usage((int64_t)(cpu_ns / 1000), reply->err, call->arg);
}

void docker_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);

    call->done.usage = done;
    docker_send(call, stats_received, docker_get(2 * QUICK_MS),
                "/containers/%s/stats?stream=false&one-shot=true", name);
}

static void removal_received(struct docker_call *call, const struct docker_reply *reply)
{
    /* 409: the container has exited, and is removing itself. */
    bool is_going = reply->status == 404 || reply->status == 409;

    call->done.plain(is_going ? NULL : reply->err, call->arg);
}

void docker_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, name, arg);

    call->done.plain = done;
    docker_send(call, removal_received, docker_delete(), "/containers/%s?force=true&v=true", name);
}

static void list_received(struct docker_call *call, const struct docker_reply *reply)
{
    const json_t *containers = reply->err ? NULL : reply->body;
    scoped_free const char **names = xcalloc(json_array_size(containers), sizeof *names);
    size_t count = 0, index;
    json_t *container;

    json_array_foreach(containers, index, container) {
        const char *name =
            json_string_value(json_array_get(json_object_get(container, "Names"), 0));
        if (starts_with(name, "/"))
            names[count++] = name + 1;
    }
    call->done.names(names, count, reply->err, call->arg);
}

void docker_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, NULL, arg);
    scoped_free char *filters = docker_instance_filter(instance);

    call->done.names = done;
    docker_send(call, list_received, docker_get(SLOW_MS), "/containers/json?all=true&filters=%s",
                filters);
}
