#include "manager/sandbox/channel.h"

#include <sodium.h>

/* Most channels are idle, so the input buffer is large only while it is in use. */
enum { SMALL_INPUT = 4096, LARGE_INPUT = 2 * WIRE_MAX_FRAME };

struct channel *channel_new(struct event_base *base, const struct channel_handler *handler,
                            void *arg)
{
    struct channel *channel = xcalloc(1, sizeof *channel);

    *channel = (struct channel){.base = base, .handler = handler, .arg = arg};
    return channel;
}

void channel_free(struct channel *channel)
{
    channel_disconnect(channel);
    free(channel->input);
    free(channel);
}

void channel_disconnect(struct channel *channel)
{
    if (!channel->stream)
        return;
    channel->stream->close(channel->stream);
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
    size_t total = WIRE_HEADER_SIZE + size + 1;
    struct evbuffer_iovec space;

    if (!channel->stream)
        return;
    /* In one piece, since the stream passes on each addition by itself. */
    struct evbuffer *output = bufferevent_get_output(channel->stream->bytes);
    if (evbuffer_reserve_space(output, (ev_ssize_t)total, &space, 1) != 1)
        abort();
    uint8_t *frame = space.iov_base;
    frame_write_header(frame, type, stream, (uint32_t)size);
    if (size > 0)
        memcpy(frame + WIRE_HEADER_SIZE, payload, size);
    frame[total - 1] = WIRE_END_MARK;
    space.iov_len = total;
    evbuffer_commit_space(output, &space, 1);
}

void channel_flush(struct channel *channel)
{
    if (channel->stream)
        channel->stream->flush(channel->stream);
}

size_t channel_backlog(const struct channel *channel)
{
    return channel->stream ? evbuffer_get_length(bufferevent_get_output(channel->stream->bytes))
                           : 0;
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
        channel->input = xrealloc(channel->input, capacity);
    channel->input_capacity = capacity;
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
            channel->handler->received(&frame, channel->arg);
    }
    return at;
}

/* Moves as much as fits from `arrived` to the input buffer, and delivers its whole frames. */
static void input_take(struct channel *channel, struct evbuffer *arrived)
{
    size_t room = channel->input_capacity - channel->input_size;

    channel->input_size +=
        (size_t)evbuffer_remove(arrived, channel->input + channel->input_size, room);
    bool busy = channel->input_size > SMALL_INPUT / 2;
    size_t used = frames_deliver(channel);
    if (!channel->stream)
        return;

    channel->input_size -= used;
    if (used > 0)
        memmove(channel->input, channel->input + used, channel->input_size);
    if (channel->input_size == 0 && !channel->expects_input)
        input_resize(channel, SMALL_INPUT);
    else if (busy)
        input_resize(channel, LARGE_INPUT);
}

static void stream_readable(struct bufferevent *bytes, void *arg)
{
    struct channel *channel = arg;
    struct evbuffer *arrived = bufferevent_get_input(bytes);

    while (channel->stream && evbuffer_get_length(arrived) > 0)
        input_take(channel, arrived);
}

static void stream_ended(struct bufferevent *bytes, short what, void *arg)
{
    struct channel *channel = arg;
    scoped_free char *errors = xstrdup(channel->stream->errors);

    channel_disconnect(channel);
    channel->handler->lost(errors, channel->arg);
}

void channel_connect(struct channel *channel, struct engine_stream *stream, bool resuming)
{
    static const uint8_t padding[4096];
    uint8_t hello[WIRE_NONCE_SIZE + 4];

    channel->stream = stream;
    channel->resuming = resuming;
    input_resize(channel, SMALL_INPUT);
    bufferevent_setcb(stream->bytes, stream_readable, NULL, stream_ended, channel);
    bufferevent_enable(stream->bytes, EV_READ | EV_WRITE);

    for (size_t sent = 0; resuming && sent < WIRE_MAX_FRAME; sent += sizeof padding)
        evbuffer_add_reference(bufferevent_get_output(stream->bytes), padding, sizeof padding, NULL,
                               NULL);
    randombytes_buf(channel->nonce, sizeof channel->nonce);
    memcpy(hello, channel->nonce, WIRE_NONCE_SIZE);
    wire_put_u32(hello + WIRE_NONCE_SIZE, WIRE_VERSION);
    channel_send(channel, FRAME_HELLO, 0, hello, sizeof hello);
}
