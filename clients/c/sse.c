#include "clients/c/sse.h"

#include "common/wire/base.h"
#include "common/wire/utf8.h"

static void sse_dispatch(struct sse_parser *parser)
{
    if (parser->data.length > 0) {
        text_cut(&parser->data, parser->data.length - 1); /* the last line's break */
        parser->on_event(parser->name.length ? parser->name.bytes : "message", parser->data.bytes,
                         parser->data.length, parser->arg);
    }
    text_cut(&parser->name, 0);
    text_cut(&parser->data, 0);
}

static void sse_take_line(struct sse_parser *parser)
{
    const char *line = text_string(&parser->line), *end = line + parser->line.length;

    if (!parser->past_first_line)
        line += utf8_mark_size(line, strlen(line));
    parser->past_first_line = true;
    if (parser->is_json_lines) {
        parser->on_event("message", line, (size_t)(end - line), parser->arg);
        return;
    }
    if (line == end) {
        sse_dispatch(parser);
        return;
    }
    const char *colon = memchr(line, ':', (size_t)(end - line));
    const char *value = colon ? colon + 1 + (colon[1] == ' ') : end;
    size_t field_length = (size_t)((colon ? colon : end) - line);

    if (field_length == strlen("data") && starts_with(line, "data")) {
        text_add_bytes(&parser->data, value, (size_t)(end - value));
        text_add(&parser->data, "\n");
    } else if (field_length == strlen("event") && starts_with(line, "event")) {
        text_cut(&parser->name, 0);
        text_add_bytes(&parser->name, value, (size_t)(end - value));
    }
}

bool sse_feed(struct sse_parser *parser, const char *bytes, size_t size)
{
    for (size_t start = 0, end; start < size; start = end + 1) {
        for (end = start; end < size && bytes[end] != '\n' && bytes[end] != '\r';)
            end++;
        if (parser->line.length + parser->data.length + (end - start) > SSE_MAX_EVENT)
            return false;
        text_add_bytes(&parser->line, bytes + start, end - start);

        bool ends_crlf = parser->after_carriage_return && bytes[start] == '\n';
        parser->after_carriage_return = end < size && bytes[end] == '\r';
        if (end < size && !ends_crlf) {
            sse_take_line(parser);
            text_cut(&parser->line, 0);
        }
    }
    return true;
}

void sse_release(struct sse_parser *parser)
{
    text_release(&parser->line);
    text_release(&parser->name);
    text_release(&parser->data);
}
