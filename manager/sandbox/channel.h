/* The daemon's end of a channel: the handshake, and frames in both directions. */
#pragma once

#include "common/wire/frame.h"
#include "common/wire/timer.h"
#include "manager/engine/stream.h"

/* These run from the loop. Each may disconnect the channel, and none may free it. Before `lost` or
 * `violated`, it is disconnected already. */
struct channel_handler {
    void (*synchronised)(uint32_t guest_version, void *arg);
    void (*received)(const struct frame *frame, void *arg);
    void (*lost)(const char *guest_errors, void *arg);
    void (*violated)(const char *what, void *arg);
};

struct channel {
    struct event_base *base;
    const struct channel_handler *handler;
    void *arg;
    struct engine_stream *stream; /* NULL while disconnected */
    uint8_t *input;
    size_t input_size, input_capacity;
    bool expects_input; /* set by its user, so that a large input buffer is kept meanwhile */
    bool synchronised, resuming;
    uint8_t nonce[WIRE_NONCE_SIZE];
};

struct channel *channel_new(struct event_base *base, const struct channel_handler *handler,
                            void *arg);
void channel_free(struct channel *channel);

/* Takes the stream and sends the hello. `resuming` allows for what an earlier connection left
 * half written, in both directions. */
void channel_connect(struct channel *channel, struct engine_stream *stream, bool resuming);
void channel_disconnect(struct channel *channel);

/* Disconnects, and tells the handler. */
void channel_violated(struct channel *channel, const char *what);

/* These three do nothing, or give 0, while it is disconnected. */
void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size);
/* Writes what the connection will take now, without waiting for the loop. */
void channel_flush(struct channel *channel);
/* How many bytes wait for the connection to take them. */
size_t channel_backlog(const struct channel *channel);
