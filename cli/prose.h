/* Markdown and plain prose, laid out for a terminal. */
#pragma once

#include "clients/c/text.h"

/* Adds clean text, broken at spaces. The first line starts with `first`, the others with `rest`. */
void prose_wrap(struct text *out, const char *text, const char *first, const char *rest,
                int columns);

/* Markdown on a live standard output, shown while it arrives. Start from {0}. */
struct prose_stream {
    struct text pending; /* the block that may still grow */
    int drawn_rows;      /* of that block, to be replaced */
};

void prose_stream_add(struct prose_stream *stream, const char *bytes, size_t length);

/* Leaves the stream ready for other text. */
void prose_stream_end(struct prose_stream *stream);
