#include "manager/network/body.h"

#include <strings.h>

#include "common/units.h"

enum { LONGEST_LINE = 4096, MOST_SIZE_DIGITS = 12 };

bool body_begin(struct body *body, struct head *request, struct error *err)
{
    const char *length = head_get(request, "Content-Length");
    const char *coding = head_get(request, "Transfer-Encoding");

    *body = (struct body){.state = coding ? BODY_CHUNK_SIZE : BODY_BYTES, .is_chunked = coding};
    if (head_count(request, "Content-Length") + head_count(request, "Transfer-Encoding") > 1)
        return error_set(err, ERR_INVALID,
                         "it gives its body's length twice; send one Content-Length, or chunks");
    if (coding && (strcasecmp(coding, "chunked") != 0 || !equal(request->version, "HTTP/1.1")))
        return error_set(err, ERR_INVALID, "its Transfer-Encoding can only be HTTP/1.1's chunked");
    if (length && !integer_parse(length, 0, INT64_MAX, &body->left))
        return error_set(err, ERR_INVALID, "its Content-Length is not a number");
    if (coding)
        head_set(request, "Transfer-Encoding", "chunked");
    if (length)
        head_set(request, "Content-Length", head_text(request, "%lld", (long long)body->left));
    return true;
}

static bool size_read(struct body *body, const char *line, struct evbuffer *output)
{
    size_t digits = strspn(line, "0123456789abcdefABCDEF");

    if (digits == 0 || digits > MOST_SIZE_DIGITS || !strchr("; \t", line[digits]))
        return false;
    body->left = strtoll(line, NULL, 16);
    body->state = body->left > 0 ? BODY_BYTES : BODY_TRAILERS;
    if (body->left > 0)
        evbuffer_add_printf(output, "%llx\r\n", (long long)body->left);
    return true;
}

static bool line_read(struct body *body, const char *line, struct evbuffer *output)
{
    if (body->state == BODY_CHUNK_SIZE)
        return size_read(body, line, output);
    if (*line)
        return body->state == BODY_TRAILERS;
    evbuffer_add_printf(output, body->state == BODY_TRAILERS ? "0\r\n\r\n" : "\r\n");
    body->state = body->state == BODY_TRAILERS ? BODY_WHOLE : BODY_CHUNK_SIZE;
    return true;
}

enum parse_result body_pass(struct body *body, struct evbuffer *input, struct evbuffer *output,
                            struct error *err)
{
    while (body->state != BODY_WHOLE) {
        if (body->state == BODY_BYTES) {
            body->left -= evbuffer_remove_buffer(
                input, output, MIN((size_t)body->left, evbuffer_get_length(input)));
            if (body->left > 0)
                return PARSE_NEEDS_MORE;
            body->state = body->is_chunked ? BODY_CHUNK_END : BODY_WHOLE;
            continue;
        }
        size_t length = 0;
        scoped_free char *line = evbuffer_readln(input, &length, EVBUFFER_EOL_CRLF_STRICT);
        if (!line && evbuffer_get_length(input) <= LONGEST_LINE + 1)
            return PARSE_NEEDS_MORE;
        if (!line || length > LONGEST_LINE || strlen(line) != length ||
            !line_read(body, line, output)) {
            error_set(err, ERR_INVALID, "the chunks of its body are malformed");
            return PARSE_FAILED;
        }
    }
    return PARSE_DONE;
}
