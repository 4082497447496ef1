/* The daemon's end of a channel: the handshake, the frames and the calls that they carry. */
#pragma once

#include <event2/buffer.h>
#include <sys/queue.h>

#include "common/wire/frame.h"
#include "common/wire/timer.h"
#include "manager/engine/stream.h"
#include "manager/sandbox/call.h"

/* These run from the loop. After `lost` or `violated` the channel is disconnected, and its calls
 * wait for channel_fail_calls(). None may free the channel. */
struct channel_handler {
    void (*synchronised)(uint32_t guest_version, void *arg);
    void (*lost)(const char *guest_errors, void *arg);
    void (*violated)(const char *what, void *arg);
};

struct channel {
    struct event_base *base;
    const struct channel_handler *handler;
    void *arg;
    struct engine_stream *stream; /* NULL while disconnected */
    struct event *readable, *writable;
    struct evbuffer *output;
    uint8_t *input;
    size_t input_size, input_capacity;
    bool synchronised, resuming;
    uint8_t nonce[WIRE_NONCE_SIZE];
    uint32_t last_stream;
    TAILQ_HEAD(, call) calls;
    size_t call_count;
};

struct channel *channel_new(struct event_base *base, const struct channel_handler *handler,
                            void *arg);
void channel_free(struct channel *channel); /* it must have no calls */

/* Takes the stream and sends the hello. `resuming` allows for what an earlier connection left
 * half written, in both directions. */
void channel_connect(struct channel *channel, struct engine_stream *stream, bool resuming);
void channel_disconnect(struct channel *channel);

/* Disconnects, and tells the handler. */
void channel_violated(struct channel *channel, const char *what);

/* Writes what the connection will take now, without waiting for the loop; or nothing. */
void channel_flush(struct channel *channel);

/* Does nothing while disconnected. */
void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size);

/* The rest is in call.c. */

/* Takes `request`. NULL if it is larger than a frame. */
struct call *channel_call(struct channel *channel, json_t *request,
                          const struct call_handler *handler, void *arg);
void channel_deliver(struct channel *channel, const struct frame *frame);
void channel_fail_calls(struct channel *channel, const struct error *err);
