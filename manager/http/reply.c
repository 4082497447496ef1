#include <stdio.h>

#include "manager/http/internal.h"

enum { STREAM_BLOCK = 128 * 1024 };

static const int statuses[] = {
    [ERR_INVALID] = 400,     [ERR_UNAUTHORIZED] = 401, [ERR_FORBIDDEN] = 403, [ERR_NOT_FOUND] = 404,
    [ERR_CONFLICT] = 409,    [ERR_ENDED] = 410,        [ERR_TOO_LARGE] = 413, [ERR_LIMIT] = 429,
    [ERR_UNSUPPORTED] = 400, [ERR_UNAVAILABLE] = 503,  [ERR_INTERNAL] = 500,
};

void http_set_header(struct http_request *request, const char *name, const char *value)
{
    if (!strpbrk(value, "\r\n"))
        json_object_set_new(request->reply_headers, name, json_string(value));
}

static void response_set(struct http_request *request, int status, const char *content_type,
                         struct MHD_Response *response)
{
    /* A sandbox's bytes must never run as a page with this origin's rights. */
    scoped_json *headers =
        json_pack("{s:s*,s:s,s:s,s:s}", "Content-Type", content_type, "X-Content-Type-Options",
                  "nosniff", "Content-Security-Policy", "sandbox", "Cache-Control", "no-store");
    const char *name;
    json_t *value;

    json_object_update(headers, request->reply_headers);
    json_object_foreach(headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));
    request->status = status;
    request->response = response;
}

void http_reply(struct http_request *request, int status, const char *content_type,
                const void *body, size_t size)
{
    response_set(request, status, content_type,
                 MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY));
    request_finished_by_handler(request);
}

void http_reply_empty(struct http_request *request, int status)
{
    http_reply(request, status, NULL, "", 0);
}

void http_reply_json(struct http_request *request, int status, json_t *body)
{
    char *text = json_dumps(body, JSON_COMPACT | JSON_ENCODE_ANY);
    struct error err;

    json_decref(body);
    if (!text) {
        error_set(&err, ERR_INTERNAL, "the daemon could not encode its reply; please report this");
        http_reply_error(request, &err);
        return;
    }
    response_set(request, status, "application/json",
                 MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE));
    request_finished_by_handler(request);
}

void request_refuse(struct http_request *request, int status, const struct error *err)
{
    char seconds[16];

    snprintf(seconds, sizeof seconds, "%d", MAX(err->retry_after_s, 1));
    if (err->kind == ERR_LIMIT || err->kind == ERR_UNAVAILABLE)
        http_set_header(request, "Retry-After", seconds);
    if (err->kind == ERR_UNAUTHORIZED)
        http_set_header(request, "WWW-Authenticate", "Bearer");
    request->door->refuse(request, status, err);
}

void http_reply_error(struct http_request *request, const struct error *err)
{
    if (request->output)
        http_stream_end(request, false);
    else
        request_refuse(request, statuses[err->kind], err);
}

static ssize_t stream_read(void *arg, uint64_t position, char *block, size_t room)
{
    struct http_request *request = arg;
    int count = request->dropped ? 0 : evbuffer_remove(request->output, block, room);

    if (count > 0) {
        if (request->stream.sent)
            request->stream.sent((size_t)count, request->stream.arg);
        return count;
    }
    if (request->dropped)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (request->stream_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    request_suspend(request);
    return 0;
}

void http_stream_begin(struct http_request *request, int status, const struct http_stream *stream)
{
    request->stream = *stream;
    request->output = evbuffer_new();
    http_set_header(request, "X-Accel-Buffering", "no");
    response_set(
        request, status, stream->content_type,
        MHD_create_response_from_callback(
            stream->length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)stream->length,
            stream->length < 0 ? 64 : STREAM_BLOCK, /* chunks use the connection's buffer */
            stream_read, request, NULL));
    request_resume(request);
}

bool http_stream_has_begun(const struct http_request *request)
{
    return request->output != NULL;
}

void http_stream_write(struct http_request *request, const void *bytes, size_t size)
{
    if (request->dropped)
        return;
    evbuffer_add(request->output, bytes, size);
    request->written += (int64_t)size;
    request_resume(request);
}

void http_stream_write_json(struct http_request *request, const json_t *value)
{
    scoped_free char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

    if (text)
        http_stream_write(request, text, strlen(text));
}

size_t http_stream_backlog(const struct http_request *request)
{
    return evbuffer_get_length(request->output);
}

void http_stream_end(struct http_request *request, bool complete)
{
    request->stream_ended = true;
    if (!complete || request->written < request->stream.length)
        request_drop(request);
    request_finished_by_handler(request);
}
