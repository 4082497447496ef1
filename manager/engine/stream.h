/* A guest's standard input and output, as one plain stream of bytes. */
#pragma once

#include <event2/buffer.h>
#include <event2/bufferevent.h>

struct engine_stream {
    /* Its owner sets the callbacks, enables reading, and takes all the input at each read. Any
     * event means that the stream has ended. Output that the connection has no room for backs up in
     * the output buffer. */
    struct bufferevent *bytes;
    char errors[512]; /* the start of the guest's standard error, to explain a failed start */
    /* Sends what the connection will take now, without waiting for the loop. */
    void (*flush)(struct engine_stream *stream);
    /* Frees it, with anything unsent. The container runs on. A callback of `bytes` may call it. */
    void (*close)(struct engine_stream *stream);
};
