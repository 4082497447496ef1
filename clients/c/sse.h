/* Server-sent events, from bytes that may be split anywhere. */
#pragma once

#include <stdbool.h>

#include "clients/c/text.h"

enum { SSE_MAX_EVENT = 512 * 1024 * 1024 }; /* an execution holds all of a cell's results */

/* `name` is "message" if the event has none. Both strings last only for the call. */
typedef void sse_event_fn(const char *name, const char *data, size_t length, void *arg);

/* Set the fields up to `line` and zero the rest. */
struct sse_parser {
    sse_event_fn *on_event;
    void *arg;
    bool is_json_lines; /* each line is an event's data, as Ollama streams */
    struct text line, name, data;
    bool after_carriage_return, past_first_line;
};

/* False once an event is longer than SSE_MAX_EVENT. */
bool sse_feed(struct sse_parser *parser, const char *bytes, size_t size);

/* An event that no blank line has ended is dropped, as the standard says. */
void sse_release(struct sse_parser *parser);
