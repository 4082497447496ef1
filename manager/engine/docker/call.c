/* Requests to Docker's API, and what every reply to one goes through. */
#include <curl/curl.h>
#include <stdarg.h>

#include "manager/engine/docker/internal.h"

struct docker_call *docker_call_new(struct engine *engine, const char *subject, void *arg)
{
    struct docker_call *call = xcalloc(1, sizeof *call);

    *call = (struct docker_call){.docker = (struct docker *)engine,
                                 .subject = xstrdup_or_null(subject),
                                 .arg = arg,
                                 .fd = -1};
    return call;
}

static enum error_kind refusal_kind(long status)
{
    if (status == 404)
        return ERR_NOT_FOUND;
    return status > 500 ? ERR_UNAVAILABLE : ERR_INTERNAL;
}

static void reply_received(const struct transport_reply *answer, const struct error *err, void *arg)
{
    struct docker_call *call = arg;
    docker_step_fn *step = call->step;
    struct docker_reply reply = {.err = err, .text = "", .fd = -1};
    struct error refusal;

    if (answer) {
        /* Docker's "unlimited" is 2^64 - 1, which is more than an integer holds. */
        reply =
            (struct docker_reply){.status = answer->status,
                                  .text = answer->body,
                                  .body = json_loads(answer->body, JSON_DECODE_INT_AS_REAL, NULL),
                                  .fd = answer->fd};
    }
    if (reply.status >= 300) {
        error_set(&refusal, refusal_kind(reply.status), "Docker answered %ld: %.400s", reply.status,
                  json_get_text(reply.body, "message", reply.text));
        reply.err = &refusal;
    }
    call->step = NULL;
    step(call, &reply);
    json_decref(reply.body);
    if (!call->step) {
        free(call->subject);
        free(call);
    }
}

void docker_send_unversioned(struct docker_call *call, docker_step_fn *step,
                             struct transport_request request, const char *path)
{
    request.path = path;
    call->step = step;
    transport_send(call->docker->transport, &request, reply_received, call);
}

void docker_send(struct docker_call *call, docker_step_fn *step, struct transport_request request,
                 const char *path_format, ...)
{
    size_t length;
    va_list args;

    va_start(args, path_format);
    scoped_free char *rest = xvasprintf(&length, path_format, args);
    va_end(args);
    scoped_free char *path = xasprintf("%s%s", call->docker->prefix, rest);
    docker_send_unversioned(call, step, request, path);
}

struct transport_request docker_get(int timeout_ms)
{
    return (struct transport_request){.method = "GET", .timeout_ms = timeout_ms};
}

struct transport_request docker_post(const json_t *body)
{
    return (struct transport_request){.method = "POST", .body = body, .timeout_ms = SLOW_MS};
}

struct transport_request docker_delete(void)
{
    return (struct transport_request){.method = "DELETE", .timeout_ms = SLOW_MS};
}

char *docker_filter(const char *name, const char *value)
{
    scoped_json *filters = json_pack("{s:[s]}", name, value);
    scoped_free char *text = json_dumps(filters, JSON_COMPACT);
    char *escaped = curl_easy_escape(NULL, text, 0), *query = xstrdup(escaped);

    curl_free(escaped);
    return query;
}

char *docker_instance_filter(const char *instance)
{
    scoped_free char *label = xasprintf(INSTANCE_LABEL "=%s", instance);

    return docker_filter("label", label);
}

/* Docker drops a limit that it cannot enforce, and says so only in a warning. */
bool docker_agreed(const struct docker_reply *reply, struct error *err)
{
    size_t index;
    json_t *warning;

    if (reply->err) {
        *err = *reply->err;
        return false;
    }
    json_array_foreach(json_object_get(reply->body, "Warnings"), index, warning) {
        if (docker_warning_drops_a_limit(json_string_value(warning)))
            return error_set(
                err, ERR_INTERNAL,
                "Docker cannot enforce a limit (%.400s); enable that cgroup controller",
                json_string_value(warning));
    }
    return true;
}

void docker_acknowledge(struct docker_call *call, const struct docker_reply *reply)
{
    struct error err;

    call->done.plain(docker_agreed(reply, &err) ? NULL : &err, call->arg);
}
