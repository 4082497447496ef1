/* "command.input": a stream's bytes go to a command's standard input, after those of earlier
 * streams. The reply comes when the command has taken them all. */
#include <errno.h>
#include <event2/buffer.h>

#include "images/guest/command.h"
#include "images/guest/requests.h"

struct feed {
    struct command *command;
    struct stream *stream;
    struct evbuffer *unsent;
    struct event *writable;
    bool ended, closes_input;
    TAILQ_ENTRY(feed) link;
};

void command_input_close(struct command *command)
{
    struct feed *feed, *next;

    TAILQ_FOREACH_REMOVING(feed, next, &command->feeds, link)
        stream_fail(feed->stream, "conflict", "the command's standard input has closed");
    fd_release(&command->input_fd);
}

static void feed_write(evutil_socket_t fd, short what, void *arg)
{
    struct feed *feed = arg;
    struct command *command = feed->command;

    if (feed != TAILQ_FIRST(&command->feeds))
        return;
    if (evbuffer_get_length(feed->unsent) > 0) {
        int count = evbuffer_write(feed->unsent, fd);
        if (count < 0 && errno != EAGAIN) {
            command_input_close(command);
            return;
        }
        stream_grant(feed->stream, (size_t)MAX(count, 0));
    }
    if (evbuffer_get_length(feed->unsent) > 0) {
        event_add(feed->writable, NULL);
    } else if (feed->ended) {
        bool closes_input = feed->closes_input;
        stream_reply(feed->stream, NULL);
        if (closes_input)
            command_input_close(command);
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

    TAILQ_REMOVE(&feed->command->feeds, feed, link);
    if (!TAILQ_EMPTY(&feed->command->feeds))
        event_active(TAILQ_FIRST(&feed->command->feeds)->writable, EV_WRITE, 0);
    event_free(feed->writable);
    evbuffer_free(feed->unsent);
    free(feed);
}

void request_command_input(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {
        .data = feed_data, .end = feed_end, .closed = feed_closed};
    struct command *command = command_for(stream, request);

    if (!command)
        return;
    if (command->input_fd < 0) {
        stream_fail(stream, "conflict",
                    "the command's standard input is closed; start it with stdin enabled");
        return;
    }
    struct feed *feed = xcalloc(1, sizeof *feed);
    *feed = (struct feed){.command = command,
                          .stream = stream,
                          .unsent = evbuffer_new(),
                          .closes_input = json_get_flag(request, "close")};
    feed->writable = event_new(loop, command->input_fd, EV_WRITE, feed_write, feed);
    TAILQ_INSERT_TAIL(&command->feeds, feed, link);
    stream_adopt(stream, &handler, feed);
}
