/* Taking a request from its headers, through its route and its body, to its handler. */
#include "common/units.h"
#include "manager/http/internal.h"

enum {
    LARGEST_IGNORED_BODY = 64 * 1024,
    LARGEST_REFUSED_JSON = 8 * 1024,
    DISCARD_MS = 10000, /* how long the rest of a refused body is read, so as to reply after it */
    KEEP_ALIVE_MS = 15000,
};

static int64_t body_limit(const struct http_route *route)
{
    if (route->body == BODY_STREAM)
        return INT64_MAX;
    if (route->body == BODY_NONE)
        return LARGEST_IGNORED_BODY;
    return route->body_limit ? route->body_limit : HTTP_LARGEST_BODY;
}

static void refuse_body_size(struct http_request *request)
{
    struct error err;

    error_set(&err, ERR_TOO_LARGE,
              "this request's body may be at most %s; upload larger data as a file",
              size_text(body_limit(request->route)).text);
    http_reply_error(request, &err);
}

/* Sets the request's door and route, or refuses it. */
static bool route_find(struct http_request *request)
{
    bool decodable = !request->is_undecodable;
    scoped_free char *allowed = NULL;
    struct error err;

    for (const struct http_door *const *door = request->server->options->doors; *door; door++) {
        for (const struct http_route *route = (*door)->routes; route->method; route++) {
            enum route_match match =
                route_match(route->pattern, request->path, &request->parameters);
            if (match == ROUTE_DIFFERS)
                continue;
            request->door = *door;
            decodable &= match == ROUTE_MATCHES;
            if (decodable && equal(route->method, request->method)) {
                request->route = route;
                return true;
            }
            parameters_clear(&request->parameters);
            scoped_free char *earlier = allowed;
            allowed =
                earlier ? xasprintf("%s, %s", earlier, route->method) : xstrdup(route->method);
        }
    }
    if (!decodable) {
        error_set(&err, ERR_INVALID, "the URL must be percent-encoded UTF-8, with no NUL");
        request_refuse(request, MHD_HTTP_BAD_REQUEST, &err);
    } else if (allowed) {
        error_set(&err, ERR_INVALID, "%.200s takes %s, not %.20s", request->path, allowed,
                  request->method);
        http_set_header(request, "Allow", allowed);
        request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, &err);
    } else {
        error_set(&err, ERR_NOT_FOUND,
                  "there is no route %.20s %.200s; /api/v1/openapi.json lists them",
                  request->method, request->path);
        request_refuse(request, MHD_HTTP_NOT_FOUND, &err);
    }
    return false;
}

static void handler_run(struct http_request *request)
{
    request->handled = true;
    request->route->handle(request);
}

static void turn_away(struct http_request *request, const struct error *err)
{
    if (request->door->refusal_reads_json && request->route->body == BODY_JSON &&
        request->body_length > 0 && request->body_length <= LARGEST_REFUSED_JSON &&
        !http_header(request, "Expect")) {
        request->refusal = xcalloc(1, sizeof *err);
        *request->refusal = *err;
    } else {
        http_reply_error(request, err);
    }
}

static void headers_received(struct http_request *request)
{
    struct error err;

    if (request->server->connection_count > MOST_CONNECTIONS) {
        error_set(&err, ERR_UNAVAILABLE,
                  "the daemon is at its limit of %d connections; try again shortly",
                  MOST_CONNECTIONS);
        http_set_header(request, "Connection", "close");
        http_reply_error(request, &err);
    } else if (!route_find(request)) {
        return;
    } else if ((request->door->admit && !request->door->admit(request, request->route, &err)) ||
               !head_check_for_route(request, &err)) {
        turn_away(request, &err);
    } else if (http_body_length(request) > body_limit(request->route)) {
        refuse_body_size(request);
    } else if (request->route->body == BODY_STREAM) {
        handler_run(request);
    } else if (http_body_length(request) != 0) {
        timer_start(request->timer, CLIENT_TIMEOUT_MS);
    }
}

static void body_received(struct http_request *request, const char *bytes, size_t size)
{
    if (request->status) /* refused: only its end is awaited */
        return;
    request->body_received += (int64_t)size;
    if (request->route->body == BODY_STREAM) {
        request->body_paused = !request->body_handler->data(bytes, size, request->body_arg);
    } else if (request->body_received > body_limit(request->route)) {
        refuse_body_size(request);
    } else if (request->route->body != BODY_NONE) {
        evbuffer_add(request->body, bytes, size);
        request->body_paused = !room_for_body(request);
    }
}

static void body_ended(struct http_request *request)
{
    struct error err;

    request->phase = PHASE_COMPLETE;
    request->body_claim.stalled_since_ms = 0;
    evtimer_del(request->timer);
    if (request->status)
        return;
    claim_set(&request->body_claim, (int64_t)evbuffer_get_length(request->body));
    bool is_readable = request->route->body != BODY_JSON || request_read_json(request, &err);
    if (request->refusal || !is_readable)
        http_reply_error(request, request->refusal ? request->refusal : &err);
    else if (request->route->body == BODY_STREAM)
        request->body_handler->end(request->body_arg);
    else
        handler_run(request);
}

static enum MHD_Result reply_or_wait(struct http_request *request)
{
    struct MHD_Response *response = request->response;

    if (request->dropped)
        return MHD_NO;
    if (!response) {
        request_suspend(request);
        return MHD_YES;
    }
    request->response = NULL;
    enum MHD_Result queued = MHD_queue_response(request->mhd, (unsigned)request->status, response);
    MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result headers_advance(struct http_request *request)
{
    int64_t length = http_body_length(request);
    /* A reply in place of the body closes the connection, which a small body is not worth. */
    bool reads_anyway = length == 0 || (length > 0 && length <= LARGEST_IGNORED_BODY &&
                                        !http_header(request, "expect"));

    if (request->status ? !reads_anyway : request->handled && !request->body_handler) {
        request->connection->has_unread_body = request->status != 0;
        return reply_or_wait(request);
    }
    request->phase = PHASE_BODY;
    return MHD_YES;
}

static void body_advance(struct http_request *request, const char *bytes, size_t *size)
{
    /* A chunked body calls again after we suspend. What is left in `size` comes back later. */
    if (!request->body_paused || request->status) {
        body_received(request, bytes, *size);
        *size = 0;
    }
    if (request->connection->has_hung_up)
        connection_hung_up(request->connection);
    if (request->status) {
        if (!evtimer_pending(request->timer, NULL))
            timer_start(request->timer, DISCARD_MS);
    } else if (request->body_paused && !request->suspended) {
        /* A client's leaving would wait behind its unread data, so a pause needs a deadline. */
        timer_start(request->timer, CLIENT_TIMEOUT_MS);
        request_suspend(request);
    }
}

static void request_timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct http_request *request = arg;
    const struct http_stream *stream = &request->stream;

    if (request->phase != PHASE_COMPLETE) {
        request_drop(request);
    } else if (stream->keep_alive && !request->stream_ended) {
        if (request->suspended) /* so nothing is queued, and no message is cut in two */
            http_stream_write(request, stream->keep_alive,
                              stream->keep_alive_size ? stream->keep_alive_size
                                                      : strlen(stream->keep_alive));
        timer_start(request->timer, KEEP_ALIVE_MS);
    }
}

enum MHD_Result request_advance(void *arg, struct MHD_Connection *mhd, const char *path,
                                const char *method, const char *version, const char *bytes,
                                size_t *size, void **state)
{
    struct http_request *request = *state;

    if (!request) {
        request = request_new(arg, mhd, method, path, request_timer_fired);
        *state = request;
        if (head_read(request))
            headers_received(request);
    }
    if (request->dropped)
        return MHD_NO;
    if (request->phase == PHASE_HEADERS)
        return headers_advance(request);
    if (*size > 0) {
        body_advance(request, bytes, size);
        return MHD_YES;
    }
    if (request->phase == PHASE_BODY && request->body_paused && !request->status) {
        request_suspend(request); /* the end waits its turn behind the data */
        return MHD_YES;
    }
    if (request->phase == PHASE_BODY)
        body_ended(request);
    if (request->output && request->stream.keep_alive)
        timer_start(request->timer, KEEP_ALIVE_MS);
    return reply_or_wait(request);
}
