#include <ctype.h>
#include <stdio.h>

#include "common/log.h"
#include "common/units.h"
#include "manager/http/internal.h"

enum { STREAM_BLOCK = 128 * 1024, QUEUED_PIECE = 64 * 1024, LONGEST_IGNORED_LIST = 512 };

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

void http_note_ignored(struct http_request *request, const char *name)
{
    static const char header[] = "Paddock-Ignored";
    const char *earlier = json_get_text(request->reply_headers, header, "");
    char shown[64];

    copy_text(shown, sizeof shown, name);
    for (char *letter = shown; *letter; letter++) {
        if (!isgraph((unsigned char)*letter) || *letter == ',')
            *letter = '?';
    }
    if (ends_with(earlier, "..."))
        return;
    scoped_free char *list = xasprintf("%s%s%s", earlier, *earlier ? ", " : "",
                                       strlen(earlier) < LONGEST_IGNORED_LIST ? shown : "...");
    http_set_header(request, header, list);
}

/* Whether the reply must not queue `size` bytes. */
static bool reply_is_overdrawn(const struct http_request *request, size_t size, struct error *err)
{
    if ((int64_t)size <= request->reserved ||
        !claim_is_overdrawn(&request->reply_claim, (int64_t)size))
        return false;
    error_set(err, ERR_LIMIT,
              "too many large replies are still unread (the limit is %s for a tenant), so this one "
              "was dropped; read or close the others, and ask again",
              size_text(TENANT_STAGE_LIMIT).text);
    return true;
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

static ssize_t stream_read(void *arg, uint64_t position, char *block, size_t room)
{
    struct http_request *request = arg;
    int count = evbuffer_remove(request->output, block, room);

    if (count > 0) {
        request_count_reply(request, true);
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

/* Takes `queue`, from which the body is sent. */
static void response_set_queued(struct http_request *request, int status,
                                const struct http_stream *stream, struct evbuffer *queue)
{
    request->stream = *stream;
    request->output = queue;
    request_count_reply(request, false);
    response_set(
        request, status, stream->content_type,
        MHD_create_response_from_callback(
            stream->length < 0 ? MHD_SIZE_UNKNOWN : (uint64_t)stream->length,
            stream->length < 0 ? 64 : STREAM_BLOCK, /* chunks use the connection's buffer */
            stream_read, request, NULL));
}

/* In pieces, so that the memory is freed as it is sent. It suits json_dump_callback(). */
static int queue_add(const char *bytes, size_t size, void *queue)
{
    for (size_t at = 0; at < size; at += QUEUED_PIECE)
        evbuffer_add(queue, bytes + at, MIN(size - at, QUEUED_PIECE));
    return 0;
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
    static const char type[] = "application/json";
    struct evbuffer *text = evbuffer_new();
    bool encoded = json_dump_callback(body, queue_add, text, JSON_COMPACT | JSON_ENCODE_ANY) == 0;
    size_t size = evbuffer_get_length(text);
    struct error err;

    json_decref(body);
    if (!encoded) {
        error_set(&err, ERR_INTERNAL, "the daemon could not encode its reply; please report this");
        http_reply_error(request, &err);
    } else if (size <= SMALL_CLAIM) {
        http_reply(request, status, type, evbuffer_pullup(text, -1), size);
    } else if (reply_is_overdrawn(request, size, &err)) {
        http_reply_error(request, &err);
    } else {
        response_set_queued(request, status,
                            &(struct http_stream){.content_type = type, .length = (int64_t)size},
                            text);
        request->written = (int64_t)size;
        http_stream_end(request, true);
        return;
    }
    evbuffer_free(text);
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

void http_stream_begin(struct http_request *request, int status, const struct http_stream *stream)
{
    http_set_header(request, "X-Accel-Buffering", "no");
    response_set_queued(request, status, stream, evbuffer_new());
    request_resume(request);
}

bool http_stream_has_begun(const struct http_request *request)
{
    return request->output != NULL;
}

/* After the queue has grown from `earlier_size`. */
static void stream_queued(struct http_request *request, size_t earlier_size)
{
    size_t size = evbuffer_get_length(request->output);
    struct error err;

    request->written += (int64_t)(size - earlier_size);
    if (reply_is_overdrawn(request, size, &err)) {
        log_warn("http.client_cut", "route", request->route->pattern, "why", err.text);
        request_drop(request);
    } else {
        request_count_reply(request, false);
        request_resume(request);
    }
}

void http_stream_write(struct http_request *request, const void *bytes, size_t size)
{
    size_t earlier_size = http_stream_backlog(request);

    if (request->dropped)
        return;
    queue_add(bytes, size, request->output);
    stream_queued(request, earlier_size);
}

void http_stream_write_json(struct http_request *request, const json_t *value)
{
    size_t earlier_size = http_stream_backlog(request);

    if (request->dropped)
        return;
    json_dump_callback(value, queue_add, request->output, JSON_COMPACT | JSON_ENCODE_ANY);
    stream_queued(request, earlier_size);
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
