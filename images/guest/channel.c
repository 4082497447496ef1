#include "images/guest/channel.h"
#include "common/wire/folders.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "images/guest/pod.h"

static struct {
    request_fn *opened;
    TAILQ_HEAD(, stream) streams;
    struct evbuffer *output;
    struct event *readable, *writable; /* NULL while no daemon is connected */
    int64_t touched_ms;
    size_t input_size;
    uint8_t input[2 * WIRE_MAX_FRAME];
} channel;

static void frame_send(enum frame_type type, uint32_t stream, const void *payload, size_t size)
{
    uint8_t header[WIRE_HEADER_SIZE], end_mark = WIRE_END_MARK;

    frame_write_header(header, type, stream, (uint32_t)size);
    evbuffer_expand(channel.output, sizeof header + size + 1);
    evbuffer_add(channel.output, header, sizeof header);
    evbuffer_add(channel.output, payload, size);
    evbuffer_add(channel.output, &end_mark, 1);
    event_active(channel.writable, EV_WRITE, 0); /* one write for all that this turn sends */
}

static void channel_flush(evutil_socket_t fd, short what, void *arg)
{
    if (evbuffer_write(channel.output, fd) < 0 && errno != EAGAIN)
        evbuffer_drain(channel.output, SIZE_MAX);
    if (evbuffer_get_length(channel.output) > 0)
        event_add(channel.writable, NULL);
}

static void stream_free(struct stream *stream)
{
    TAILQ_REMOVE(&channel.streams, stream, link);
    if (stream->handler->closed)
        stream->handler->closed(stream);
    free(stream);
}

void stream_adopt(struct stream *stream, const struct stream_handler *handler, void *owner)
{
    stream->handler = handler;
    stream->owner = owner;
}

void stream_send(struct stream *stream, enum frame_type type, const void *bytes, size_t size)
{
    stream->credit -= (int64_t)size;
    frame_send(type, stream->id, bytes, size);
}

bool stream_send_event(struct stream *stream, json_t *event)
{
    scoped_free char *text = json_dumps(event, JSON_COMPACT);
    int64_t size = text ? (int64_t)strlen(text) : INT64_MAX;

    json_decref(event);
    if (size > MIN(stream->credit, WIRE_MAX_PAYLOAD))
        return false;
    stream_send(stream, FRAME_EVENT, text, (size_t)size);
    return true;
}

void stream_grant(struct stream *stream, size_t size)
{
    uint8_t count[4];

    stream->owed += size;
    if (stream->owed < stream->window / 4)
        return;
    wire_put_u32(count, stream->owed);
    stream->owed = 0;
    frame_send(FRAME_CREDIT, stream->id, count, sizeof count);
}

void stream_reply(struct stream *stream, json_t *reply)
{
    scoped_free char *text = reply ? json_dumps(reply, JSON_COMPACT) : xstrdup("{}");
    const char *payload = text && strlen(text) <= WIRE_MAX_PAYLOAD
                              ? text
                              : "{\"error\":{\"code\":\"too_large\",\"message\":"
                                "\"the sandbox's reply is larger than the limit of 256 KiB\"}}";

    json_decref(reply);
    frame_send(FRAME_REPLY, stream->id, payload, strlen(payload));
    stream_free(stream);
}

void stream_fail(struct stream *stream, const char *code, const char *fmt, ...)
{
    char message[1024];
    va_list args;

    va_start(args, fmt);
    vsnprintf(message, sizeof message, fmt, args);
    va_end(args);
    stream_reply(stream, json_pack("{s:{s:s,s:o}}", "error", "code", code, "message",
                                   json_text(message, strlen(message))));
}

void stream_fail_errno(struct stream *stream, const char *action, const char *subject)
{
    int cause = errno;
    const char *code = "invalid_request";

    if (cause == ENOENT)
        code = "not_found";
    else if (cause == EEXIST || cause == ENOTEMPTY)
        code = "conflict";
    else if (cause == EACCES || cause == EPERM || cause == EROFS)
        code = "forbidden";
    else if (cause == ENOSPC)
        code = "too_large";
    else if (cause == EAGAIN || cause == EMFILE || cause == ENOMEM)
        code = "limit_reached";
    stream_fail(stream, code, "cannot %s %.512s: %s%s", action, subject, strerror(cause),
                cause == EROFS ? "; use a path under " WORKSPACE_FOLDERS ", and in no dataset"
                               : "");
}

/* A new daemon knows nothing of the last one's streams, so they end here. */
static void streams_drop(void)
{
    while (!TAILQ_EMPTY(&channel.streams))
        stream_free(TAILQ_FIRST(&channel.streams));
    evbuffer_drain(channel.output, SIZE_MAX);
}

static void channel_disconnect(void)
{
    streams_drop();
    watch_close(&channel.readable);
    watch_close(&channel.writable);
    channel.input_size = 0;
}

static void hello_received(const struct frame *frame)
{
    uint8_t echo[WIRE_NONCE_SIZE + 4];

    if (frame->length < WIRE_NONCE_SIZE)
        return;
    streams_drop();
    memcpy(echo, frame->payload, WIRE_NONCE_SIZE);
    wire_put_u32(echo + WIRE_NONCE_SIZE, WIRE_VERSION);
    frame_send(FRAME_HELLO, 0, echo, sizeof echo);
}

static void open_received(const struct frame *frame)
{
    static const struct stream_handler unadopted;
    scoped_json *request = json_loadb((const char *)frame->payload, frame->length, 0, NULL);
    const char *op = json_get_text(request, "op", NULL);
    struct stream *stream = xcalloc(1, sizeof *stream);

    *stream = (struct stream){
        .id = frame->stream, .credit = WIRE_WINDOW, .window = WIRE_WINDOW, .handler = &unadopted};
    TAILQ_INSERT_HEAD(&channel.streams, stream, link);
    stream->is_upkeep = equal(op, "status") || equal(op, "net.accept") || starts_with(op, "state.");
    if (!stream->is_upkeep)
        channel_touch();
    channel.opened(stream, request);
}

static void stream_frame_received(const struct frame *frame)
{
    struct stream *stream;

    TAILQ_FOREACH(stream, &channel.streams, link) {
        if (stream->id == frame->stream)
            break;
    }
    if (!stream)
        return; /* the daemon sent it before our reply arrived */
    if (!stream->is_upkeep)
        channel_touch();

    const struct stream_handler *handler = stream->handler;
    if (frame->type == FRAME_DATA && handler->data) {
        handler->data(stream, frame->payload, frame->length);
    } else if (frame->type == FRAME_END && handler->end) {
        handler->end(stream);
    } else if (frame->type == FRAME_CREDIT && frame->length == 4) {
        stream->credit += wire_get_u32(frame->payload);
        if (handler->credit)
            handler->credit(stream);
    } else if (frame->type == FRAME_CANCEL) {
        stream_free(stream);
    }
}

static void channel_read(evutil_socket_t fd, short what, void *arg)
{
    ssize_t count =
        read(fd, channel.input + channel.input_size, sizeof channel.input - channel.input_size);
    size_t at = 0, consumed;
    struct frame frame;

    if (count == 0 || (count < 0 && errno != EAGAIN))
        channel_disconnect();
    if (count <= 0)
        return;
    channel.input_size += (size_t)count;
    for (enum frame_status status = FRAME_COMPLETE; status != FRAME_NEEDS_MORE; at += consumed) {
        status = frame_parse(channel.input + at, channel.input_size - at, &frame, &consumed);
        if (status != FRAME_COMPLETE)
            continue;
        if (frame.type == FRAME_HELLO)
            hello_received(&frame);
        else if (frame.type == FRAME_OPEN)
            open_received(&frame);
        else
            stream_frame_received(&frame);
    }
    channel.input_size -= at;
    if (at > 0)
        memmove(channel.input, channel.input + at, channel.input_size);
}

int64_t channel_idle_ms(void)
{
    return monotonic_ms() - channel.touched_ms;
}

void channel_touch(void)
{
    channel.touched_ms = monotonic_ms();
}

void channel_connect(int input, int output)
{
    channel_disconnect();
    evutil_make_socket_nonblocking(output);
    channel.writable = event_new(loop, output, EV_WRITE, channel_flush, NULL);
    channel.readable = watch_open(input, channel_read, NULL);
}

/* A container that is given no input gets /dev/null, which cannot be watched. */
static bool has_standard_input(void)
{
    struct stat status;

    return fstat(STDIN_FILENO, &status) == 0 && !S_ISCHR(status.st_mode);
}

void channel_start(request_fn *opened)
{
    channel.opened = opened;
    TAILQ_INIT(&channel.streams);
    channel.output = evbuffer_new();
    if (has_standard_input() && !is_in_pod()) /* a pod's output goes to its node's log */
        channel_connect(STDIN_FILENO, STDOUT_FILENO);
    channel_touch();
}
