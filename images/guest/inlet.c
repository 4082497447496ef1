#include "images/guest/inlet.h"

#include <errno.h>
#include <event2/buffer.h>
#include <inttypes.h>

struct feed {
    struct inlet *inlet;
    struct stream *stream;
    struct evbuffer *unsent;
    int64_t offset; /* of the first unsent byte in the whole input; or -1 if it just comes next */
    struct event *writable;
    bool ended, closes_input;
    TAILQ_ENTRY(feed) link;
};

void inlet_open(struct inlet *inlet, int fd)
{
    *inlet = (struct inlet){.fd = fd};
    TAILQ_INIT(&inlet->feeds);
    if (fd >= 0)
        evutil_make_socket_nonblocking(fd);
}

void inlet_close(struct inlet *inlet)
{
    struct feed *feed, *next;

    TAILQ_FOREACH_REMOVING(feed, next, &inlet->feeds, link)
        stream_fail(feed->stream, "conflict", "the program's standard input has closed");
    fd_release(&inlet->fd);
}

static void feed_advance(struct feed *feed, size_t count)
{
    if (feed->offset >= 0)
        feed->offset += (int64_t)count;
    stream_grant(feed->stream, count);
}

static void feed_skip_repeats(struct feed *feed)
{
    size_t repeated = feed->offset < 0 ? 0 : (size_t)(feed->inlet->written - feed->offset);
    size_t count = MIN(repeated, evbuffer_get_length(feed->unsent));

    evbuffer_drain(feed->unsent, count);
    feed_advance(feed, count);
}

static void feed_write(evutil_socket_t fd, short what, void *arg)
{
    struct feed *feed = arg;
    struct inlet *inlet = feed->inlet;

    if (feed != TAILQ_FIRST(&inlet->feeds))
        return;
    if (feed->offset > inlet->written) {
        stream_fail(feed->stream, "invalid_request",
                    "the input has only %" PRId64 " bytes so far; send from that offset",
                    inlet->written);
        return;
    }
    feed_skip_repeats(feed);
    if (evbuffer_get_length(feed->unsent) > 0) {
        int count = evbuffer_write(feed->unsent, fd);
        if (count < 0 && errno != EAGAIN) {
            inlet_close(inlet);
            return;
        }
        inlet->written += MAX(count, 0);
        feed_advance(feed, (size_t)MAX(count, 0));
    }
    if (evbuffer_get_length(feed->unsent) > 0) {
        event_add(feed->writable, NULL);
    } else if (feed->ended) {
        bool closes_input = feed->closes_input;
        stream_reply(feed->stream, NULL);
        if (closes_input)
            inlet_close(inlet);
    }
}

static void feed_data(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct feed *feed = stream->owner;

    evbuffer_add(feed->unsent, bytes, size);
    event_active(feed->writable, EV_WRITE, 0);
}

static void feed_end(struct stream *stream)
{
    struct feed *feed = stream->owner;

    feed->ended = true;
    event_active(feed->writable, EV_WRITE, 0);
}

static void feed_closed(struct stream *stream)
{
    struct feed *feed = stream->owner;

    TAILQ_REMOVE(&feed->inlet->feeds, feed, link);
    if (!TAILQ_EMPTY(&feed->inlet->feeds))
        event_active(TAILQ_FIRST(&feed->inlet->feeds)->writable, EV_WRITE, 0);
    event_free(feed->writable);
    evbuffer_free(feed->unsent);
    free(feed);
}

void inlet_feed(struct inlet *inlet, struct stream *stream, const json_t *request)
{
    static const struct stream_handler handler = {
        .data = feed_data, .end = feed_end, .closed = feed_closed};
    struct feed *feed = xcalloc(1, sizeof *feed);

    *feed = (struct feed){.inlet = inlet,
                          .stream = stream,
                          .unsent = evbuffer_new(),
                          .offset = json_get_integer(request, "offset", -1),
                          .closes_input = json_get_flag(request, "close")};
    feed->writable = event_new(loop, inlet->fd, EV_WRITE, feed_write, feed);
    TAILQ_INSERT_TAIL(&inlet->feeds, feed, link);
    stream_adopt(stream, &handler, feed);
}
