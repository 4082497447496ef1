/* For engines: a stream over a connected socket. */
#pragma once

#include <stdbool.h>

#include "manager/engine/stream.h"

/* For a socket with a framing of its own, or an end that needs explaining. Each may be NULL. */
struct stream_decoder {
    /* Narrows `read` to the standard output within it, in place, and adds any standard error to the
     * stream's `errors`. False if it has lost its place, which ends the stream. */
    bool (*decode)(struct stream_decoder *decoder, struct evbuffer_iovec *read,
                   struct engine_stream *stream);
    /* Fills in the stream's `errors`, as it ends. */
    void (*explain)(struct stream_decoder *decoder, struct engine_stream *stream);
};

/* Takes `fd`, and `decoder`, which it will free(). That may be NULL. */
struct engine_stream *socket_stream_new(struct event_base *base, int fd,
                                        struct stream_decoder *decoder);
