/* Where a request's body ends. Nothing after that may pass, or a second request would go out
 * unchecked. */
#pragma once

#include "manager/network/head.h"

enum body_state { BODY_BYTES, BODY_CHUNK_SIZE, BODY_CHUNK_END, BODY_TRAILERS, BODY_WHOLE };

struct body {
    enum body_state state;
    bool is_chunked;
    int64_t left; /* of the whole body, or of this chunk */
};

/* Refuses a head whose framing could be read in two ways. It restates the rest, in `request`. */
bool body_begin(struct body *body, struct head *request, struct error *err);

/* Moves what has come of it. Chunks are framed afresh, with no extensions or trailers. */
enum parse_result body_pass(struct body *body, struct evbuffer *input, struct evbuffer *output,
                            struct error *err);
