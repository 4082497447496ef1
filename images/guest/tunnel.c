#include "images/guest/tunnel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

enum {
    LARGEST_READ = WIRE_MAX_PAYLOAD / 2,
    EVENT_ROOM = 32,  /* of the credit, kept for the event that ends our side */
    LINGER_MS = 5000, /* to close on a program that still sends would cost it its answer */
    /* The kernel would queue megabytes for each, and they count against the sandbox's memory. */
    SOCKET_BUFFER = 128 * 1024,
};

/* Once the daemon has ended its side and gone, this stays to deliver the rest. */
struct tunnel {
    struct stream *stream; /* NULL by then */
    int fd;
    struct event *readable, *writable;
    struct evbuffer *unwritten;
    int64_t closes_ms;     /* once it only lingers; or 0 */
    bool input_has_ended;  /* the daemon's */
    bool output_has_ended; /* the program's */
    bool was_reset;        /* a write was told so, and a read will see only an end */
    bool is_deaf;          /* the program takes no more */
};

static void tunnel_free(struct tunnel *tunnel)
{
    struct linger reset = {.l_onoff = 1};

    /* A stream that was cut must not pass for a whole one. */
    if (!tunnel->input_has_ended)
        setsockopt(tunnel->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    event_free(tunnel->readable);
    event_free(tunnel->writable);
    evbuffer_free(tunnel->unwritten);
    close(tunnel->fd);
    free(tunnel);
}

static void tunnel_break(struct tunnel *tunnel)
{
    tunnel->is_deaf = tunnel->output_has_ended = true;
    if (tunnel->stream)
        stream_fail(tunnel->stream, "unavailable",
                    "the program in the sandbox reset the connection");
    else
        tunnel_free(tunnel);
}

/* Waits for whatever is next, or ends it. */
static void tunnel_proceed(struct tunnel *tunnel)
{
    bool is_flushed = evbuffer_get_length(tunnel->unwritten) == 0;
    bool lingers = !tunnel->stream && is_flushed;

    if (lingers && !tunnel->closes_ms)
        tunnel->closes_ms = monotonic_ms() + LINGER_MS;
    int64_t left_ms = lingers ? tunnel->closes_ms - monotonic_ms() : LINGER_MS;
    struct timeval left = timeval_from_ms(MAX(left_ms, 0));
    if (left_ms <= 0 || (tunnel->output_has_ended && (tunnel->is_deaf || lingers))) {
        tunnel_break(tunnel);
        return;
    }
    if (!is_flushed)
        event_add(tunnel->writable, NULL);
    if (tunnel->output_has_ended || (tunnel->stream && tunnel->stream->credit <= EVENT_ROOM))
        event_del(tunnel->readable);
    else
        event_add(tunnel->readable, lingers ? &left : NULL);
}

static void socket_read(evutil_socket_t fd, short what, void *arg)
{
    static char bytes[LARGEST_READ];
    struct tunnel *tunnel = arg;
    struct stream *stream = tunnel->stream;
    int64_t room = stream ? MIN(stream->credit - EVENT_ROOM, LARGEST_READ) : LARGEST_READ;
    ssize_t count = what & EV_READ ? read(fd, bytes, (size_t)room) : 0;

    if (count < 0 ? errno != EAGAIN : count == 0 && tunnel->was_reset) {
        tunnel_break(tunnel);
        return;
    }
    tunnel->output_has_ended = count == 0;
    if (stream && count > 0)
        stream_send(stream, FRAME_DATA, bytes, (size_t)count);
    else if (stream && count == 0)
        stream_send_event(stream, json_pack("{s:b}", "end", true));
    tunnel_proceed(tunnel);
}

/* After the program has closed, what it sent before is still to be read. */
static void socket_write(evutil_socket_t fd, short what, void *arg)
{
    struct tunnel *tunnel = arg;
    size_t size = evbuffer_get_length(tunnel->unwritten);

    if (size > 0 && evbuffer_write(tunnel->unwritten, tunnel->fd) < 0 && errno != EAGAIN) {
        tunnel->is_deaf = true;
        tunnel->was_reset |= errno == ECONNRESET;
        evbuffer_drain(tunnel->unwritten, size);
    }
    if (tunnel->stream)
        stream_grant(tunnel->stream, size - evbuffer_get_length(tunnel->unwritten));
    if (tunnel->input_has_ended && evbuffer_get_length(tunnel->unwritten) == 0)
        shutdown(tunnel->fd, SHUT_WR);
    tunnel_proceed(tunnel);
}

static void data_received(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct tunnel *tunnel = stream->owner;
    ssize_t count = evbuffer_get_length(tunnel->unwritten) ? 0 : write(tunnel->fd, bytes, size);
    size_t written = (size_t)MAX(count, 0);

    tunnel->was_reset |= count < 0 && errno == ECONNRESET;
    stream_grant(stream, written);
    if (written < size) {
        evbuffer_add(tunnel->unwritten, bytes + written, size - written);
        event_add(tunnel->writable, NULL);
    }
}

static void end_received(struct stream *stream)
{
    struct tunnel *tunnel = stream->owner;

    tunnel->input_has_ended = true;
    socket_write(tunnel->fd, EV_WRITE, tunnel);
}

static void credit_received(struct stream *stream)
{
    tunnel_proceed(stream->owner);
}

static void stream_closed(struct stream *stream)
{
    struct tunnel *tunnel = stream->owner;

    tunnel->stream = NULL;
    if (tunnel->input_has_ended)
        tunnel_proceed(tunnel);
    else
        tunnel_free(tunnel);
}

void tunnel_start(struct stream *stream, int fd, int port)
{
    static const struct stream_handler handler = {data_received, end_received, credit_received,
                                                  stream_closed};
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);
    int on = 1, buffer = SOCKET_BUFFER;

    *tunnel =
        (struct tunnel){.stream = stream,
                        .fd = fd,
                        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, socket_read, tunnel),
                        .writable = event_new(loop, fd, EV_WRITE, socket_write, tunnel),
                        .unwritten = evbuffer_new()};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer, sizeof buffer);
    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer, sizeof buffer);
    stream->credit = stream->window = WIRE_TUNNEL_WINDOW;
    stream->is_upkeep = true;
    stream_adopt(stream, &handler, tunnel);
    stream_send_event(stream, json_pack("{s:i}", "port", port));
    socket_read(fd, EV_READ, tunnel); /* a client's request is often there already */
}
