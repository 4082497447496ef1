/* A command's standard input, or what is typed at its terminal. */
#include <event2/buffer.h>

#include "manager/api/e2b/envelope.h"
#include "manager/api/e2b/rpc.h"

/* The bytes in a message's "input", which the caller frees; or NULL. */
static void *input_decode(const json_t *message, size_t *size, struct error *err)
{
    const json_t *input = json_object_get(message, "input");
    const json_t *typed = json_object_get(input, "pty");
    void *bytes = json_base64_decode(typed ? typed : json_object_get(input, "stdin"), size);

    if (!bytes)
        error_set(err, ERR_INVALID, "input needs stdin or pty, in base64");
    return bytes;
}

void e2b_input_send(struct http_request *request)
{
    struct command_selector which;
    struct error err;
    size_t size;

    if (!e2b_command_of(request, http_json(request), &which))
        return;
    scoped_free void *bytes = input_decode(http_json(request), &size, &err);
    struct operation *operation =
        bytes ? command_input(&which, false, (struct input_handler){.done = rpc_reply_empty},
                              request, &err)
              : NULL;
    if (operation) {
        operation_write(operation, bytes, size);
        operation_end(operation);
    }
    api_await(request, operation, &err);
}

/* Closing what is closed succeeds. */
static void input_closed(const struct error *err, void *arg)
{
    rpc_reply_empty(err && err->kind != ERR_CONFLICT ? err : NULL, arg);
}

void e2b_input_close(struct http_request *request)
{
    struct command_selector which;
    struct error err;

    if (!e2b_command_of(request, http_json(request), &which))
        return;
    struct operation *operation =
        command_input(&which, true, (struct input_handler){.done = input_closed}, request, &err);
    if (operation)
        operation_end(operation);
    api_await(request, operation, &err);
}

/* A stream of messages: {start} names the command, and each {data} holds input for it. */
struct feed {
    struct http_request *request;
    struct operation *operation;
    struct evbuffer *unparsed;
    size_t needed; /* before another parse is worth its copy */
    bool awaits_sandbox;
};

static void feed_free(void *arg)
{
    struct feed *feed = arg;

    if (feed->operation)
        operation_cancel(feed->operation);
    evbuffer_free(feed->unparsed);
    free(feed);
}

static void feed_drained(void *arg)
{
    struct feed *feed = arg;

    feed->awaits_sandbox = false;
    http_body_resume(feed->request);
}

static void feed_done(const struct error *err, void *arg)
{
    struct feed *feed = arg;

    if (!err)
        rpc_send(feed->request, json_object());
    rpc_end(feed->request, err);
    feed->operation = NULL;
    feed_free(feed);
}

/* The next four return false once they have finished the request. */
static bool feed_refuse(const struct feed *feed, const struct error *err)
{
    rpc_end(feed->request, err);
    return false;
}

static bool feed_start(struct feed *feed, const json_t *start)
{
    struct command_selector which;
    struct error err;

    if (!e2b_command_of(feed->request, start, &which))
        return false;
    feed->operation =
        command_input(&which, false, (struct input_handler){feed_drained, feed_done}, feed, &err);
    return feed->operation || feed_refuse(feed, &err);
}

static bool feed_take(struct feed *feed, const struct envelope *envelope)
{
    struct error err;
    scoped_json *message = http_parse_json(envelope->message, envelope->size, &err);
    size_t size;

    if (!message)
        return feed_refuse(feed, &err);
    if (!feed->operation)
        return feed_start(feed, json_object_get(message, "start"));
    if (json_object_get(message, "keepalive"))
        return true;
    scoped_free void *bytes = input_decode(json_object_get(message, "data"), &size, &err);
    if (!bytes)
        return feed_refuse(feed, &err);
    feed->awaits_sandbox = !operation_write(feed->operation, bytes, size);
    return true;
}

static bool feed_parse(struct feed *feed)
{
    for (;;) {
        size_t size = evbuffer_get_length(feed->unparsed);
        if (size < feed->needed)
            return true;
        struct envelope envelope;
        struct error err;
        enum envelope_result result = envelope_parse(
            (const char *)evbuffer_pullup(feed->unparsed, -1), size, &envelope, &err);

        if (result == ENVELOPE_REFUSED)
            return feed_refuse(feed, &err);
        feed->needed = result == ENVELOPE_PARTIAL ? ENVELOPE_HEADER_SIZE + envelope.size : 0;
        if (result == ENVELOPE_PARTIAL)
            return true;
        if (!feed_take(feed, &envelope))
            return false;
        evbuffer_drain(feed->unparsed, ENVELOPE_HEADER_SIZE + envelope.size);
    }
}

static bool feed_data(const char *bytes, size_t size, void *arg)
{
    struct feed *feed = arg;

    evbuffer_add(feed->unparsed, bytes, size);
    if (feed_parse(feed))
        return http_body_reserve(feed->request, (int64_t)feed->needed) && !feed->awaits_sandbox;
    feed_free(feed);
    return false;
}

static void feed_end(void *arg)
{
    struct feed *feed = arg;
    struct error err;

    if (feed->operation && evbuffer_get_length(feed->unparsed) == 0) {
        operation_end(feed->operation);
        return;
    }
    error_set(&err, ERR_INVALID, "the stream ends before a whole message; send it again");
    feed_refuse(feed, &err);
    feed_free(feed);
}

void e2b_input_stream(struct http_request *request)
{
    static const struct http_body_handler handler = {feed_data, feed_end};
    struct feed *feed = xcalloc(1, sizeof *feed);

    *feed = (struct feed){.request = request, .unparsed = evbuffer_new()};
    http_on_abandoned(request, feed_free, feed);
    http_body_accept(request, &handler, feed);
}
