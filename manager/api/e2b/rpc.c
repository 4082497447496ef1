#include "manager/api/e2b/rpc.h"

#include "manager/api/e2b/envelope.h"

#define STREAM_TYPE "application/connect+json"

/* The SDKs take "resource_exhausted" for a rate limit, and "unavailable" for a lost sandbox. */
static const char *const codes[] = {
    [ERR_INVALID] = "invalid_argument",
    [ERR_UNAUTHORIZED] = "unauthenticated",
    [ERR_FORBIDDEN] = "permission_denied",
    [ERR_NOT_FOUND] = "not_found",
    [ERR_CONFLICT] = "failed_precondition",
    [ERR_ENDED] = "unavailable",
    [ERR_TOO_LARGE] = "out_of_range",
    [ERR_LIMIT] = "resource_exhausted",
    [ERR_UNSUPPORTED] = "invalid_argument",
    [ERR_UNAVAILABLE] = "unavailable",
    [ERR_INTERNAL] = "internal",
};

void rpc_refuse(struct http_request *request, int status, const struct error *err)
{
    struct error invalid;

    if (e2b_path_is_denied(request, err)) {
        error_set(&invalid, ERR_INVALID, "%s", err->text);
        err = &invalid;
        status = 400;
    }
    if (err->kind == ERR_ENDED)
        e2b_sandbox_refuse(request, status, err);
    else if (err->kind != ERR_UNAUTHORIZED &&
             starts_with(http_header(request, "Content-Type"), STREAM_TYPE))
        rpc_end(request, err);
    else
        http_reply_json(request, status,
                        json_pack("{s:s,s:s}", "code", codes[err->kind], "message", err->text));
}

json_t *rpc_message(struct http_request *request)
{
    size_t size;
    const char *bytes = http_bytes(request, &size);
    struct envelope envelope;
    struct error err;
    enum envelope_result result = envelope_parse(bytes, size, &envelope, &err);
    json_t *message = NULL;

    if (result == ENVELOPE_WHOLE && size == ENVELOPE_HEADER_SIZE + envelope.size)
        message = http_parse_json(envelope.message, envelope.size, &err);
    else if (result != ENVELOPE_REFUSED)
        error_set(&err, ERR_INVALID, "this call takes exactly one whole message, as " STREAM_TYPE);
    if (!message)
        http_reply_error(request, &err);
    return message;
}

void rpc_begin(struct http_request *request, struct http_stream stream)
{
    stream.content_type = STREAM_TYPE;
    stream.length = -1;
    if (!http_stream_has_begun(request))
        http_stream_begin(request, 200, &stream);
}

static void envelope_send(struct http_request *request, int flags, json_t *message)
{
    scoped_free char *text = json_dumps(message, JSON_COMPACT);
    char header[ENVELOPE_HEADER_SIZE];

    json_decref(message);
    rpc_begin(request, (struct http_stream){0});
    envelope_write_header(header, flags, (uint32_t)strlen(text));
    http_stream_write(request, header, sizeof header);
    http_stream_write(request, text, strlen(text));
}

void rpc_send(struct http_request *request, json_t *message)
{
    envelope_send(request, ENVELOPE_MESSAGE, message);
}

void rpc_end_as(struct http_request *request, const char *code, const char *message)
{
    envelope_send(request, ENVELOPE_END_OF_STREAM,
                  code ? json_pack("{s:{s:s,s:s}}", "error", "code", code, "message", message)
                       : json_object());
    http_stream_end(request, true);
}

void rpc_end(struct http_request *request, const struct error *err)
{
    rpc_end_as(request, err ? codes[err->kind] : NULL, err ? err->text : NULL);
}

void rpc_reply_empty(const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_object());
}
