#include "manager/sandbox/channel.h"

#include <errno.h>
#include <sodium.h>

/* Most channels are idle, so the input buffer is large only while it is in use. */
enum { SMALL_INPUT = 4096, LARGE_INPUT = 2 * WIRE_MAX_FRAME };

struct channel *channel_new(struct event_base *base, const struct channel_handler *handler,
                            void *arg)
{
    struct channel *channel = xcalloc(1, sizeof *channel);

    *channel =
        (struct channel){.base = base, .handler = handler, .arg = arg, .output = evbuffer_new()};
    TAILQ_INIT(&channel->calls);
    return channel;
}

void channel_free(struct channel *channel)
{
    channel_disconnect(channel);
    evbuffer_free(channel->output);
    free(channel->input);
    free(channel);
}

void channel_disconnect(struct channel *channel)
{
    if (!channel->stream)
        return;
    event_free(channel->readable);
    event_free(channel->writable);
    engine_stream_free(channel->stream);
    evbuffer_drain(channel->output, SIZE_MAX);
    channel->stream = NULL;
    channel->synchronised = false;
    channel->input_size = 0;
}

void channel_violated(struct channel *channel, const char *what)
{
    channel_disconnect(channel);
    channel->handler->violated(what, channel->arg);
}

void channel_send(struct channel *channel, enum frame_type type, uint32_t stream,
                  const void *payload, size_t size)
{
    uint8_t header[WIRE_HEADER_SIZE], end_mark = WIRE_END_MARK;

    if (!channel->stream)
        return;
    frame_write_header(header, type, stream, (uint32_t)size);
    evbuffer_add(channel->output, header, sizeof header);
    evbuffer_add(channel->output, size ? payload : "", size);
    evbuffer_add(channel->output, &end_mark, 1);
    event_active(channel->writable, EV_WRITE, 0); /* one write for all that this turn sends */
}

void channel_flush(struct channel *channel)
{
    if (!channel->stream)
        return;
    if (evbuffer_write(channel->output, channel->stream->fd) < 0 && errno != EAGAIN)
        evbuffer_drain(channel->output, SIZE_MAX); /* the reader will see the end */
    if (evbuffer_get_length(channel->output) > 0)
        event_add(channel->writable, NULL);
}

static void channel_writable(evutil_socket_t fd, short what, void *arg)
{
    channel_flush(arg);
}

/* Discards input up to the echo of our nonce. Returns how much it used. */
static size_t echo_await(struct channel *channel)
{
    enum { ECHO_SIZE = WIRE_HEADER_SIZE + WIRE_NONCE_SIZE + 4 + 1 };
    const uint8_t *nonce =
        memmem(channel->input, channel->input_size, channel->nonce, WIRE_NONCE_SIZE);
    size_t end = nonce ? (size_t)(nonce - channel->input) + ECHO_SIZE - WIRE_HEADER_SIZE : SIZE_MAX;

    if (end <= channel->input_size) {
        channel->synchronised = true;
        channel->handler->synchronised(wire_get_u32(nonce + WIRE_NONCE_SIZE), channel->arg);
        return end;
    }
    if (channel->input_size <= ECHO_SIZE)
        return 0;
    if (!channel->resuming)
        channel_violated(channel, "it did not begin with the handshake");
    return channel->input_size - ECHO_SIZE;
}

static void input_resize(struct channel *channel, size_t capacity)
{
    if (capacity != channel->input_capacity)
        channel->input = xrealloc(channel->input, channel->input_capacity = capacity);
}

/* Returns how much input it used. A callback may disconnect the channel at any frame. */
static size_t frames_deliver(struct channel *channel)
{
    size_t at = channel->synchronised ? 0 : echo_await(channel), consumed;
    struct frame frame;

    for (enum frame_status status = FRAME_COMPLETE;
         channel->synchronised && status == FRAME_COMPLETE; at += consumed) {
        status = frame_parse(channel->input + at, channel->input_size - at, &frame, &consumed);
        if (status == FRAME_MALFORMED)
            channel_violated(channel, "it sent a malformed frame");
        else if (status == FRAME_COMPLETE)
            channel_deliver(channel, &frame);
    }
    return at;
}

static void channel_read(evutil_socket_t fd, short what, void *arg)
{
    struct channel *channel = arg;
    size_t room = channel->input_capacity - channel->input_size;
    ssize_t count = engine_stream_read(channel->stream, channel->input + channel->input_size, room);

    if (count < 0) {
        scoped_free char *errors = xstrdup(channel->stream->errors);
        channel_disconnect(channel);
        channel->handler->lost(errors, channel->arg);
        return;
    }
    channel->input_size += (size_t)count;
    bool busy = channel->input_size > SMALL_INPUT / 2;
    size_t used = frames_deliver(channel);
    if (!channel->stream)
        return;

    channel->input_size -= used;
    if (used > 0)
        memmove(channel->input, channel->input + used, channel->input_size);
    if (channel->input_size == 0 && channel->call_count == 0)
        input_resize(channel, SMALL_INPUT);
    else if (busy)
        input_resize(channel, LARGE_INPUT);
}

void channel_connect(struct channel *channel, struct engine_stream *stream, bool resuming)
{
    static const uint8_t padding[4096];
    uint8_t hello[WIRE_NONCE_SIZE + 4];

    channel->stream = stream;
    channel->resuming = resuming;
    input_resize(channel, SMALL_INPUT);
    evutil_make_socket_nonblocking(stream->fd);
    channel->readable =
        event_new(channel->base, stream->fd, EV_READ | EV_PERSIST, channel_read, channel);
    channel->writable = event_new(channel->base, stream->fd, EV_WRITE, channel_writable, channel);
    event_add(channel->readable, NULL);

    for (size_t sent = 0; resuming && sent < WIRE_MAX_FRAME; sent += sizeof padding)
        evbuffer_add_reference(channel->output, padding, sizeof padding, NULL, NULL);
    randombytes_buf(channel->nonce, sizeof channel->nonce);
    memcpy(hello, channel->nonce, WIRE_NONCE_SIZE);
    wire_put_u32(hello + WIRE_NONCE_SIZE, WIRE_VERSION);
    channel_send(channel, FRAME_HELLO, 0, hello, sizeof hello);
}
