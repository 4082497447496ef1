/* A request's lifetime, and what it says. It keeps its own copy of everything, since a handler may
 * hold it after MHD has let go. */
#include <ctype.h>

#include "common/units.h"
#include "manager/http/internal.h"

static void lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

struct reading {
    struct http_request *request;
    bool decodable;
};

static enum MHD_Result field_copy(void *arg, enum MHD_ValueKind kind, const char *name,
                                  const char *value)
{
    struct reading *reading = arg;

    value = value ? value : "";
    if (kind == MHD_HEADER_KIND) {
        scoped_free char *key = xstrdup(name);
        lower_case(key);
        json_object_set_new(reading->request->headers, key, json_text(value, strlen(value)));
        return MHD_YES;
    }
    scoped_free char *key = percent_decode(name, strlen(name));
    scoped_free char *text = percent_decode(value, strlen(value));
    const char *earlier = key ? json_get_text(reading->request->query, key, NULL) : NULL;

    reading->decodable &= key && text;
    if (key && text) /* a repeated parameter reads as a comma-separated list */
        json_object_set_new(reading->request->query, key,
                            earlier ? json_sprintf("%s,%s", earlier, text) : json_string(text));
    return MHD_YES;
}

struct http_request *request_new(struct http_server *server, struct MHD_Connection *mhd,
                                 const char *method, const char *path, bool *decodable)
{
    struct http_request *request = xcalloc(1, sizeof *request);
    struct reading reading = {.request = request, .decodable = true};

    *request = (struct http_request){
        .server = server,
        .mhd = mhd,
        .connection =
            MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
        .method = xstrdup(method),
        .path = xstrdup(path),
        .headers = json_object(),
        .query = json_object(),
        .door = server->options->doors[0],
        .reply_headers = json_object()};
    request->timer = evtimer_new(server->base, request_timer_fired, request);
    MHD_get_connection_values(mhd, MHD_HEADER_KIND | MHD_GET_ARGUMENT_KIND, field_copy, &reading);
    *decodable = reading.decodable;
    TAILQ_INSERT_TAIL(&server->requests, request, link);
    connection_set_idle(request->connection, false);
    return request;
}

static void request_free(struct http_request *request)
{
    if (request->release_state)
        request->release_state(request->state);
    if (request->response)
        MHD_destroy_response(request->response);
    if (request->body)
        evbuffer_free(request->body);
    if (request->output)
        evbuffer_free(request->output);
    event_free(request->timer);
    parameters_clear(&request->parameters);
    json_decref(request->headers);
    json_decref(request->query);
    json_decref(request->json);
    json_decref(request->reply_headers);
    free(request->method);
    free(request->path);
    free(request);
}

void request_drop(struct http_request *request)
{
    request->dropped = true;
    if (request->suspended)
        request_resume(request);
    else if (request->mhd)
        shutdown(request->connection->fd, SHUT_RDWR);
}

void request_finished_by_handler(struct http_request *request)
{
    request->handled = false;
    request->abandoned = NULL;
    request->body_handler = NULL;
    request->stream.sent = NULL;
    if (request->mhd)
        request_resume(request);
    else
        request_free(request);
}

void request_finished_by_server(struct http_request *request)
{
    TAILQ_REMOVE(&request->server->requests, request, link);
    connection_set_idle(request->connection, true);
    evtimer_del(request->timer);
    request->dropped = true;
    if (request->abandoned) {
        request->abandoned(request->abandoned_arg);
        request->handled = false;
    }
    request->mhd = NULL;
    if (!request->handled)
        request_free(request);
}

void http_on_abandoned(struct http_request *request, void (*abandoned)(void *arg), void *arg)
{
    request->abandoned = abandoned;
    request->abandoned_arg = arg;
}

void *http_context(const struct http_request *request)
{
    return request->server->options->context;
}

struct event_base *http_loop(const struct http_request *request)
{
    return event_get_base(request->timer);
}

const char *http_method(const struct http_request *request)
{
    return request->method;
}

const char *http_path(const struct http_request *request)
{
    return request->path;
}

const char *http_parameter(const struct http_request *request, const char *name)
{
    for (size_t i = 0; i < request->parameters.count; i++) {
        if (equal(request->parameters.items[i].name, name))
            return request->parameters.items[i].value;
    }
    return NULL;
}

const char *http_query(const struct http_request *request, const char *name)
{
    return json_get_text(request->query, name, NULL);
}

const char *http_header(const struct http_request *request, const char *name)
{
    char key[64];

    copy_text(key, sizeof key, name);
    lower_case(key);
    return json_get_text(request->headers, key, NULL);
}

json_t *http_headers(const struct http_request *request)
{
    return request->headers;
}

json_t *http_json(const struct http_request *request)
{
    return request->json;
}

const char *http_bytes(const struct http_request *request, size_t *size)
{
    *size = request->body ? evbuffer_get_length(request->body) : 0;
    return *size ? (const char *)evbuffer_pullup(request->body, -1) : "";
}

int64_t http_body_length(const struct http_request *request)
{
    const char *text = http_header(request, "content-length");
    int64_t length;

    if (http_header(request, "transfer-encoding"))
        return -1;
    return !text ? 0 : integer_parse(text, 0, INT64_MAX, &length) ? length : INT64_MAX;
}

void http_set_state(struct http_request *request, void *state, void (*release)(void *state))
{
    request->state = state;
    request->release_state = release;
}

void *http_state(const struct http_request *request)
{
    return request->state;
}
