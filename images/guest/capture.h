/* One of a cell's two outputs, made valid UTF-8 and held to a cap. The first half of the cap goes
 * to the journal as it arrives. Of the rest only the end is kept, and added when the cell ends. */
#pragma once

#include "images/guest/journal.h"

struct capture {
    struct journal *journal;
    enum frame_type type;
    size_t limit, head_size;
    uint64_t dropped;
    struct evbuffer *tail; /* NULL until the head is full */
    char unfinished[3];    /* the start of a character that a read cut in two */
    size_t unfinished_size;
};

/* Set `journal`, `type` and `limit` in a zeroed struct first. */
void capture_add(struct capture *capture, const char *bytes, size_t size);

/* Adds the tail, after a note if anything was dropped, and frees it. */
void capture_finish(struct capture *capture);
