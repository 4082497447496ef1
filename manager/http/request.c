/* A request's lifetime, and what it says. It keeps its own copy of everything, since a handler may
 * hold it after MHD has let go. */
#include "manager/http/internal.h"

struct http_request *request_new(struct http_server *server, struct MHD_Connection *mhd,
                                 const char *method, const char *path,
                                 event_callback_fn timer_fired)
{
    struct http_request *request = xcalloc(1, sizeof *request);

    *request = (struct http_request){
        .server = server,
        .mhd = mhd,
        .connection =
            MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context,
        .method = xstrdup(equal(method, "HEAD") ? "GET" : method), /* MHD leaves the body out */
        .path = xstrdup(path),
        .headers = json_object(),
        .query = json_object(),
        .query_lists = json_object(),
        .body = evbuffer_new(),
        .door = server->options->doors[0],
        .reply_headers = json_object()};
    request->timer = evtimer_new(server->base, timer_fired, request);
    TAILQ_INSERT_TAIL(&server->requests, request, link);
    request->connection->request = request;
    connection_set_idle(request->connection, true);
    return request;
}

static void request_free(struct http_request *request)
{
    claim_set(&request->body_claim, 0);
    claim_set(&request->reply_claim, 0);
    if (request->room_poll)
        event_free(request->room_poll);
    if (request->release_state)
        request->release_state(request->state);
    if (request->response)
        MHD_destroy_response(request->response);
    evbuffer_free(request->body);
    if (request->output)
        evbuffer_free(request->output);
    event_free(request->timer);
    parameters_clear(&request->parameters);
    json_decref(request->headers);
    json_decref(request->query);
    json_decref(request->query_lists);
    json_decref(request->json);
    json_decref(request->reply_headers);
    free(request->refusal);
    free(request->method);
    free(request->path);
    free(request);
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
    request->connection->request = NULL;
    evtimer_del(request->timer);
    request_cut_short(request);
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

json_t *http_json(const struct http_request *request)
{
    return request->json;
}

const char *http_bytes(const struct http_request *request, size_t *size)
{
    *size = evbuffer_get_length(request->body);
    return *size ? (const char *)evbuffer_pullup(request->body, -1) : "";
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
