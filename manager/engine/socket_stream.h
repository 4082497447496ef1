/* For engines: a stream over a connected socket. */
#pragma once

#include <stdbool.h>

#include "manager/engine/stream.h"

/* For a socket that wraps the guest's output in a framing of its own. */
struct stream_decoder {
    /* Narrows `read` to the standard output within it, in place, and adds any standard error to the
     * stream's `errors`. False if it has lost its place, which ends the stream. */
    bool (*decode)(struct stream_decoder *decoder, struct evbuffer_iovec *read,
                   struct engine_stream *stream);
};

/* Takes `fd`, and `decoder`, which it will free(). That is NULL for a socket with no framing. */
struct engine_stream *socket_stream_new(struct event_base *base, int fd,
                                        struct stream_decoder *decoder);
