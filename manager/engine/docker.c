/* The engine's table of functions for the Docker Engine API. */
#include <curl/curl.h>
#include <stdarg.h>

#include "common/units.h"
#include "manager/engine/docker_host.h"
#include "manager/engine/docker_info.h"
#include "manager/engine/lockdown.h"
#include "manager/engine/transport.h"

enum { QUICK_MS = 5000, SLOW_MS = 60000, EVENT_HISTORY_S = 24 * 3600 };

struct docker {
    struct engine engine;
    struct transport *transport;
    char prefix[16]; /* "/v1.41"; empty until a version is agreed */
    json_t *version, *info;
};

struct docker_call;

/* Handles a reply. It ends the call, or goes on to another request. `body` may be NULL. */
typedef void step_fn(struct docker_call *call, const struct transport_reply *reply, json_t *body);

struct docker_call {
    struct docker *docker;
    char *subject; /* the container or image */
    step_fn *step;
    engine_done_fn *done;
    engine_attached_fn *attached;
    void *arg;
};

static struct docker_call *call_new(struct engine *engine, const char *subject,
                                    engine_done_fn *done, void *arg)
{
    struct docker_call *call = xcalloc(1, sizeof *call);

    *call = (struct docker_call){
        .docker = (struct docker *)engine, .subject = xstrdup(subject), .done = done, .arg = arg};
    return call;
}

/* Takes `result`. */
static void call_end(struct docker_call *call, json_t *result, const struct error *err)
{
    if (call->done)
        call->done(result, err, call->arg);
    else if (err)
        call->attached(NULL, err, call->arg);
    json_decref(result);
    free(call->subject);
    free(call);
}

/* Ends the call, and returns true, if Docker's status is not a success. */
static bool call_refused(struct docker_call *call, const struct transport_reply *reply,
                         const json_t *body)
{
    struct error err;

    if (reply->status < 300)
        return false;
    error_set(&err,
              reply->status == 404  ? ERR_NOT_FOUND
              : reply->status > 500 ? ERR_UNAVAILABLE
                                    : ERR_INTERNAL,
              "Docker answered %ld: %.400s", reply->status,
              json_get_text(body, "message", reply->body));
    call_end(call, NULL, &err);
    return true;
}

static void reply_received(const struct transport_reply *reply, const struct error *err, void *arg)
{
    struct docker_call *call = arg;

    if (err) {
        call_end(call, NULL, err);
        return;
    }
    /* Docker's "unlimited" is 2^64 - 1, which is more than an integer holds. */
    scoped_json *body = json_loads(reply->body, JSON_DECODE_INT_AS_REAL, NULL);
    call->step(call, reply, body);
}

__attribute__((format(printf, 4, 5))) static void call_send(struct docker_call *call, step_fn *step,
                                                            struct transport_request request,
                                                            const char *path_format, ...)
{
    char path[1024];
    size_t length = strlen(call->docker->prefix);
    va_list args;

    memcpy(path, call->docker->prefix, length);
    va_start(args, path_format);
    vsnprintf(path + length, sizeof path - length, path_format, args);
    va_end(args);
    request.path = path;
    call->step = step;
    transport_send(call->docker->transport, &request, reply_received, call);
}

static struct transport_request get(int timeout_ms)
{
    return (struct transport_request){.method = "GET", .timeout_ms = timeout_ms};
}

static struct transport_request post(const json_t *body)
{
    return (struct transport_request){.method = "POST", .body = body, .timeout_ms = SLOW_MS};
}

/* One filter, as a query value. The caller frees it. */
static char *filter_query(const char *name, const char *value)
{
    scoped_json *filters = json_pack("{s:[s]}", name, value);
    scoped_free char *text = json_dumps(filters, JSON_COMPACT);
    char *escaped = curl_easy_escape(NULL, text, 0), *query = xstrdup(escaped);

    curl_free(escaped);
    return query;
}

static char *instance_filter(const char *instance)
{
    scoped_free char *label = xasprintf(INSTANCE_LABEL "=%s", instance);

    return filter_query("label", label);
}

/* Docker drops a limit that it cannot enforce, and says so only in a warning. */
static void acknowledged(struct docker_call *call, const struct transport_reply *reply,
                         json_t *body)
{
    struct error err;
    size_t index;
    json_t *warning;

    if (call_refused(call, reply, body))
        return;
    json_array_foreach(json_object_get(body, "Warnings"), index, warning) {
        if (docker_warning_drops_a_limit(json_string_value(warning))) {
            error_set(&err, ERR_INTERNAL,
                      "Docker cannot enforce a limit (%.400s); enable that cgroup controller",
                      json_string_value(warning));
            call_end(call, NULL, &err);
            return;
        }
    }
    call_end(call, json_object(), NULL);
}

static void info_received(struct docker_call *call, const struct transport_reply *reply,
                          json_t *body)
{
    if (call_refused(call, reply, body))
        return;
    json_t *info =
        docker_info_summarise(call->docker->version, body, call->docker->prefix + strlen("/v"));
    json_decref(call->docker->info);
    call->docker->info = json_incref(info);
    call_end(call, info, NULL);
}

static void version_received(struct docker_call *call, const struct transport_reply *reply,
                             json_t *body)
{
    struct error err;

    if (call_refused(call, reply, body))
        return;
    int minor = docker_version_choose(body, &err);
    if (minor < 0) {
        call_end(call, NULL, &err);
        return;
    }
    json_decref(call->docker->version);
    call->docker->version = json_incref(body);
    snprintf(call->docker->prefix, sizeof call->docker->prefix, "/v1.%d", minor);
    call_send(call, info_received, get(2 * QUICK_MS), "/info");
}

static void docker_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    struct docker_call *call = call_new(engine, "", done, arg);
    struct transport_request request = get(QUICK_MS);

    request.path = "/version"; /* with no prefix: an upgraded engine may refuse the old one */
    call->step = version_received;
    transport_send(call->docker->transport, &request, reply_received, call);
}

static void docker_ping(struct engine *engine, engine_done_fn *done, void *arg)
{
    call_send(call_new(engine, "", done, arg), acknowledged, get(QUICK_MS), "/_ping");
}

static void image_received(struct docker_call *call, const struct transport_reply *reply,
                           json_t *body)
{
    const json_t *entrypoint = json_object_get(json_object_get(body, "Config"), "Entrypoint");
    struct error err;

    if (reply->status == 404) {
        error_set(&err, ERR_NOT_FOUND,
                  "Docker has no image %s; build it with `agentctl image build` (in a checkout, "
                  "scripts/build)",
                  call->subject);
        call_end(call, NULL, &err);
    } else if (!call_refused(call, reply, body)) {
        bool is_paddock =
            equal(json_string_value(json_array_get(entrypoint, 0)), "/opt/paddock/bin/guest");
        call_end(
            call,
            json_pack("{s:s,s:b}", "id", json_get_text(body, "Id", ""), "is_paddock", is_paddock),
            NULL);
    }
}

static void docker_image(struct engine *engine, const char *image, engine_done_fn *done, void *arg)
{
    call_send(call_new(engine, image, done, arg), image_received, get(2 * QUICK_MS),
              "/images/%s/json", image);
}

static void docker_create(struct engine *engine, const struct container_spec *spec,
                          engine_done_fn *done, void *arg)
{
    struct docker_call *call = call_new(engine, spec->name, done, arg);
    scoped_json *request = lockdown_request(spec, call->docker->info);

    call_send(call, acknowledged, post(request), "/containers/create?name=%s", spec->name);
}

static void attach_received(struct docker_call *call, const struct transport_reply *reply,
                            json_t *body)
{
    struct error err;

    if (reply->fd >= 0) {
        call->attached(engine_stream_new(reply->fd, true), NULL, call->arg);
        call_end(call, NULL, NULL);
    } else if (!call_refused(call, reply, body)) {
        error_set(&err, ERR_INTERNAL,
                  "Docker did not upgrade the attach connection; a proxy of its socket must pass "
                  "upgrades on");
        call_end(call, NULL, &err);
    }
}

static void docker_attach(struct engine *engine, const char *name, engine_attached_fn *done,
                          void *arg)
{
    struct docker_call *call = call_new(engine, name, NULL, arg);
    struct transport_request request = {
        .method = "POST", .timeout_ms = 4 * QUICK_MS, .upgrade = true};

    call->attached = done;
    call_send(call, attach_received, request,
              "/containers/%s/attach?stream=1&stdin=1&stdout=1&stderr=1", name);
}

static void docker_start(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    call_send(call_new(engine, name, done, arg), acknowledged, post(NULL), "/containers/%s/start",
              name);
}

static void docker_set_memory(struct engine *engine, const char *name, int64_t bytes,
                              engine_done_fn *done, void *arg)
{
    scoped_json *request =
        json_pack("{s:I,s:I}", "Memory", (json_int_t)bytes, "MemorySwap", (json_int_t)bytes);

    call_send(call_new(engine, name, done, arg), acknowledged, post(request),
              "/containers/%s/update", name);
}

static void events_received(struct docker_call *call, const struct transport_reply *reply,
                            json_t *body)
{
    call_end(call, docker_events_summarise(reply->status == 200 ? reply->body : ""), NULL);
}

/* A container that removed itself leaves only its events to say why. */
static void state_received(struct docker_call *call, const struct transport_reply *reply,
                           json_t *body)
{
    if (reply->status != 404 && call_refused(call, reply, body))
        return;
    if (json_get_flag(json_object_get(body, "State"), "Running")) {
        call_end(call, json_pack("{s:b}", "running", true), NULL);
        return;
    }
    scoped_free char *filters = filter_query("container", call->subject);
    long long now_ms = wall_ms();
    call_send(call, events_received, get(QUICK_MS),
              "/events?since=%lld&until=%lld.%03lld&filters=%s", now_ms / 1000 - EVENT_HISTORY_S,
              now_ms / 1000, now_ms % 1000, filters);
}

static void docker_inspect(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    call_send(call_new(engine, name, done, arg), state_received, get(QUICK_MS),
              "/containers/%s/json", name);
}

static void stats_received(struct docker_call *call, const struct transport_reply *reply,
                           json_t *body)
{
    const json_t *cpu = json_object_get(json_object_get(body, "cpu_stats"), "cpu_usage");
    double cpu_ns = json_number_value(json_object_get(cpu, "total_usage"));

    if (!call_refused(call, reply, body))
        call_end(call, json_pack("{s:I}", "cpu_us", (json_int_t)(cpu_ns / 1000)), NULL);
}

static void docker_usage(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    call_send(call_new(engine, name, done, arg), stats_received, get(2 * QUICK_MS),
              "/containers/%s/stats?stream=false&one-shot=true", name);
}

static void removal_received(struct docker_call *call, const struct transport_reply *reply,
                             json_t *body)
{
    /* 409: the container has exited, and is removing itself. */
    if (reply->status == 404 || reply->status == 409 || !call_refused(call, reply, body))
        call_end(call, json_object(), NULL);
}

static void docker_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    struct transport_request request = {.method = "DELETE", .timeout_ms = SLOW_MS};

    call_send(call_new(engine, name, done, arg), removal_received, request,
              "/containers/%s?force=true&v=true", name);
}

static void list_received(struct docker_call *call, const struct transport_reply *reply,
                          json_t *body)
{
    size_t index;
    json_t *container;

    if (call_refused(call, reply, body))
        return;
    json_t *names = json_array();
    json_array_foreach(body, index, container) {
        const char *name =
            json_string_value(json_array_get(json_object_get(container, "Names"), 0));
        if (starts_with(name, "/"))
            json_array_append_new(names, json_string(name + 1));
    }
    call_end(call, names, NULL);
}

static void docker_list(struct engine *engine, const char *instance, engine_done_fn *done,
                        void *arg)
{
    scoped_free char *filters = instance_filter(instance);

    call_send(call_new(engine, "", done, arg), list_received, get(SLOW_MS),
              "/containers/json?all=true&filters=%s", filters);
}

static void docker_remove_volume(struct engine *engine, const char *name, engine_done_fn *done,
                                 void *arg)
{
    struct transport_request request = {.method = "DELETE", .timeout_ms = SLOW_MS};

    call_send(call_new(engine, name, done, arg), acknowledged, request, "/volumes/%s", name);
}

static void volumes_received(struct docker_call *call, const struct transport_reply *reply,
                             json_t *body)
{
    size_t index;
    json_t *volume;

    if (call_refused(call, reply, body))
        return;
    json_t *names = json_array();
    json_array_foreach(json_object_get(body, "Volumes"), index, volume)
        json_array_append_new(names, json_string(json_get_text(volume, "Name", "")));
    call_end(call, names, NULL);
}

static void docker_list_volumes(struct engine *engine, const char *instance, engine_done_fn *done,
                                void *arg)
{
    scoped_free char *filters = instance_filter(instance);

    call_send(call_new(engine, "", done, arg), volumes_received, get(SLOW_MS),
              "/volumes?filters=%s", filters);
}

static void docker_free(struct engine *engine)
{
    transport_free(((struct docker *)engine)->transport);
    json_decref(((struct docker *)engine)->version);
    json_decref(((struct docker *)engine)->info);
    free(engine);
}

static bool host_is_local(const struct docker_host *host, struct error *err)
{
    if (starts_with(host->address, "unix://"))
        return true;
    if (*host->context)
        return error_set(err, ERR_INVALID,
                         "Docker's context \"%s\" is at \"%.200s\", but Paddock needs the engine's "
                         "unix socket; run it on that host, or set DOCKER_CONTEXT=default",
                         host->context, host->address);
    return error_set(err, ERR_INVALID,
                     "DOCKER_HOST is \"%.200s\", but Paddock needs the engine's unix socket; run "
                     "it on the Docker host, with DOCKER_HOST=unix:///path/to/docker.sock",
                     host->address);
}

struct engine *docker_new(struct event_base *base, const char *host, struct error *err)
{
    static const struct engine_ops ops = {
        .probe = docker_probe,
        .ping = docker_ping,
        .image = docker_image,
        .create = docker_create,
        .attach = docker_attach,
        .start = docker_start,
        .set_memory = docker_set_memory,
        .inspect = docker_inspect,
        .usage = docker_usage,
        .remove = docker_remove,
        .list = docker_list,
        .remove_volume = docker_remove_volume,
        .list_volumes = docker_list_volumes,
        .free = docker_free,
    };

    struct docker_host found;

    if (!docker_host_find(host, &found, err) || !host_is_local(&found, err))
        return NULL;
    struct docker *docker = xcalloc(1, sizeof *docker);
    *docker = (struct docker){.engine.ops = &ops,
                              .transport = transport_new(base, found.address + strlen("unix://"))};
    return &docker->engine;
}
