#include "manager/engine/kubernetes/exec.h"

#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/engine/kubernetes/manifest.h"
#include "manager/engine/kubernetes/websocket.h"

#define RELAY_PROGRAM "/opt/paddock/bin/connect"
#define ANNOUNCEMENT "connected\n"
/* The API server passes this version straight through, so a ping tests the whole way to the node.
 * Version 5 adds only a half-close, which the channel does not use. */
#define PROTOCOL "v4.channel.k8s.io"

/* A message's first byte. */
enum { STANDARD_INPUT, STANDARD_OUTPUT, STANDARD_ERROR, CLOSING_STATUS };

enum { SETTLE_MS = 15000, PING_EVERY_MS = 30000, MESSAGE_SIZE = 64 * 1024 };

struct exec {
    struct engine_stream stream;
    struct bufferevent *far_end; /* of the stream; NULL until there is one */
    enum exec_purpose purpose;
    struct websocket *socket; /* NULL once it has ended */
    struct event *timer;      /* for settling, and then for pings */
    char output[32];          /* what it printed, until there is a stream */
    json_t *status;           /* how it ended, if the node said */
    int64_t cpu_us;
    struct exec_tie *tie;
    exec_settled_fn *settled;
    void *arg;
};

static void text_append(char *text, size_t capacity, const uint8_t *bytes, size_t size)
{
    size_t length = strlen(text), count = MIN(size, capacity - length - 1);

    memcpy(text + length, bytes, count);
    text[length + count] = '\0';
}

static bool exec_is_announced(const struct exec *exec)
{
    return exec->purpose == EXEC_CHANNEL && exec->socket &&
           equal(exec->stream.errors, ANNOUNCEMENT);
}

static void message_received(const uint8_t *message, size_t size, void *arg)
{
    struct exec *exec = arg;

    if (size < 2)
        return;
    if (*message == STANDARD_OUTPUT && exec->far_end)
        bufferevent_write(exec->far_end, message + 1, size - 1);
    else if (*message == STANDARD_OUTPUT)
        text_append(exec->output, sizeof exec->output, message + 1, size - 1);
    else if (*message == STANDARD_ERROR)
        text_append(exec->stream.errors, sizeof exec->stream.errors, message + 1, size - 1);
    else if (*message == CLOSING_STATUS && !exec->status)
        exec->status = json_loadb((const char *)message + 1, size - 1, 0, NULL);
    if (!exec->far_end && exec_is_announced(exec))
        event_schedule(exec->timer);
}

/* While the connection is backed up, output stays with the stream's owner, who then sees that. */
static void input_send(void *arg)
{
    struct exec *exec = arg;
    uint8_t message[1 + MESSAGE_SIZE];

    if (!exec->far_end || !exec->socket)
        return;
    struct evbuffer *unsent = bufferevent_get_input(exec->far_end);
    *message = STANDARD_INPUT;
    while (evbuffer_get_length(unsent) > 0 && !websocket_is_backed_up(exec->socket))
        websocket_send(exec->socket, message,
                       1 + (size_t)evbuffer_remove(unsent, message + 1, MESSAGE_SIZE));
    if (websocket_is_backed_up(exec->socket))
        bufferevent_disable(exec->far_end, EV_READ);
    else
        bufferevent_enable(exec->far_end, EV_READ);
}

static void exec_disconnect(struct exec *exec)
{
    if (exec->tie)
        exec_untie(exec->tie);
    if (exec->socket)
        websocket_free(exec->socket);
    exec->socket = NULL;
    evtimer_del(exec->timer);
}

static void stream_end(struct exec *exec)
{
    if (exec->tie)
        exec->tie->ended_at_ms = monotonic_ms();
    exec_disconnect(exec);
    bufferevent_flush(exec->far_end, EV_WRITE, BEV_FINISHED);
}

/* A node that restarts says "Success" too, so only a whole line counts. */
static bool cpu_read(struct exec *exec)
{
    char *end = strchr(exec->output, '\n');

    if (exec->purpose != EXEC_CPU || !end)
        return false;
    *end = '\0';
    return integer_parse(exec->output, 0, INT64_MAX, &exec->cpu_us);
}

static void socket_ended(const struct error *why, void *arg)
{
    struct exec *exec = arg;
    const char *errors = exec->stream.errors;
    const char *words = *errors ? errors : json_get_text(exec->status, "message", NULL);
    struct error err = *why;

    if (exec->far_end) {
        stream_end(exec);
        return;
    }
    exec_disconnect(exec);
    if (words)
        error_set(&err, ERR_UNAVAILABLE, "its relay ended: %.*s", (int)strcspn(words, "\n"), words);
    exec->settled(cpu_read(exec) ? NULL : &err, exec->arg);
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct exec *exec = arg;
    struct error err;

    if (!exec->far_end) {
        error_set(&err, ERR_UNAVAILABLE, "its node did not answer within %d s", SETTLE_MS / 1000);
        exec->settled(exec_is_announced(exec) ? NULL : &err, exec->arg);
    } else if (websocket_ping(exec->socket)) {
        /* A runtime ends a stream that carries no message for hours. */
        websocket_send(exec->socket, &(uint8_t){STANDARD_INPUT}, 1);
        timer_start(exec->timer, PING_EVERY_MS);
    } else {
        stream_end(exec);
    }
}

struct exec *exec_start(struct event_base *base, const struct api *api, const char *pod_path,
                        enum exec_purpose purpose, exec_settled_fn *settled, void *arg)
{
    static const struct websocket_handler handler = {message_received, input_send, socket_ended};
    struct exec *exec = xcalloc(1, sizeof *exec);
    scoped_free char *path =
        xasprintf("%s/exec?container=" CONTAINER_NAME
                  "&stdout=true&stderr=true&command=" RELAY_PROGRAM "&command=%s",
                  pod_path, purpose == EXEC_CHANNEL ? "--announce&stdin=true" : "--cpu");

    *exec = (struct exec){.purpose = purpose,
                          .socket = websocket_open(base, api, path, PROTOCOL, &handler, exec),
                          .timer = evtimer_new(base, timer_fired, exec),
                          .settled = settled,
                          .arg = arg};
    timer_start(exec->timer, SETTLE_MS);
    return exec;
}

void exec_free(struct exec *exec)
{
    if (!exec)
        return;
    exec_disconnect(exec);
    if (exec->far_end) {
        bufferevent_free(exec->stream.bytes);
        bufferevent_free(exec->far_end);
    }
    event_free(exec->timer);
    json_decref(exec->status);
    free(exec);
}

int64_t exec_cpu_us(const struct exec *exec)
{
    return exec->cpu_us;
}

static void owner_wrote(struct bufferevent *far_end, void *arg)
{
    input_send(arg);
}

static void stream_flush(struct engine_stream *stream)
{
    bufferevent_flush(stream->bytes, EV_WRITE, BEV_FLUSH);
    input_send(stream);
}

static void stream_close(struct engine_stream *stream)
{
    exec_free((struct exec *)stream);
}

struct engine_stream *exec_into_stream(struct exec *exec, struct exec_tie *tie)
{
    struct bufferevent *ends[2];

    if (bufferevent_pair_new(event_get_base(exec->timer), 0, ends) != 0)
        abort();
    exec->stream =
        (struct engine_stream){.bytes = ends[0], .flush = stream_flush, .close = stream_close};
    exec->far_end = ends[1];
    bufferevent_setcb(exec->far_end, owner_wrote, NULL, NULL, exec);
    bufferevent_enable(exec->far_end, EV_READ | EV_WRITE);
    exec_untie(tie);
    *tie = (struct exec_tie){.exec = exec};
    exec->tie = tie;
    timer_start(exec->timer, PING_EVERY_MS);
    return &exec->stream;
}

void exec_untie(struct exec_tie *tie)
{
    if (tie->exec)
        tie->exec->tie = NULL;
    tie->exec = NULL;
}

void exec_cut(struct exec_tie *tie)
{
    if (tie->exec)
        stream_end(tie->exec);
}
