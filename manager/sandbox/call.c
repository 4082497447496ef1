#include "manager/sandbox/calls.h"

enum {
    LARGEST_CHUNK = WIRE_MAX_PAYLOAD / 2,
    DEFAULT_EVENT_TOTAL = 8 * 1024 * 1024,
    /* A parsed value has its weight, however few bytes it took to write. */
    MOST_EVENT_VALUES = 1000000,
    MANY_VALUES = 10000,
    /* What cancelled calls may have left unsent. */
    OUTPUT_SLACK = 32 * 1024 * 1024,
};

struct call {
    struct calls *calls;
    uint32_t stream;
    const struct call_handler *handler;
    void *arg;
    int64_t window;
    int64_t credit;                        /* what we may still send */
    int64_t guest_credit;                  /* what the guest may */
    size_t owed;                           /* used, but not yet granted back */
    struct evbuffer *unsent, *event_parts; /* NULL until needed */
    bool ending;
    bool events_endless;
    int64_t event_room, value_room;
    struct event *deadline;
    struct claim *claim;     /* or NULL */
    struct event *room_poll; /* only with a claim */
    int64_t held_back_ms;    /* when it last had no room; or 0 */
    TAILQ_ENTRY(call) link;
};

void calls_init(struct calls *calls, struct channel *channel)
{
    *calls = (struct calls){.channel = channel};
    TAILQ_INIT(&calls->open);
}

static void call_send(const struct call *call, enum frame_type type, const void *payload,
                      size_t size)
{
    channel_send(call->calls->channel, type, call->stream, payload, size);
}

/* One tunnel always waits, in a sandbox that may dial. */
static bool calls_expect_input(const struct calls *calls)
{
    return calls->count > MIN(calls->tunnel_count, 1);
}

struct call *calls_open(struct calls *calls, json_t *request, const struct call_handler *handler,
                        void *arg)
{
    scoped_free char *text = json_dumps(request, JSON_COMPACT);

    json_decref(request);
    if (!text || strlen(text) > WIRE_MAX_PAYLOAD)
        return NULL;
    struct call *call = xcalloc(1, sizeof *call);
    int64_t window = handler->is_tunnel ? WIRE_TUNNEL_WINDOW : WIRE_WINDOW;
    *call = (struct call){.calls = calls,
                          .stream = ++calls->last_stream,
                          .handler = handler,
                          .arg = arg,
                          .window = window,
                          .credit = window,
                          .guest_credit = window,
                          .event_room = DEFAULT_EVENT_TOTAL,
                          .value_room = MOST_EVENT_VALUES};
    TAILQ_INSERT_TAIL(&calls->open, call, link);
    calls->count++;
    calls->tunnel_count += handler->is_tunnel;
    calls->windows += window;
    calls->channel->expects_input = calls_expect_input(calls);
    call_send(call, FRAME_OPEN, text, strlen(text));
    return call;
}

static void call_free(struct call *call)
{
    struct calls *calls = call->calls;

    TAILQ_REMOVE(&calls->open, call, link);
    calls->count--;
    calls->tunnel_count -= call->handler->is_tunnel;
    calls->windows -= call->window;
    calls->channel->expects_input = calls_expect_input(calls);
    if (call->deadline)
        event_free(call->deadline);
    if (call->room_poll)
        event_free(call->room_poll);
    if (call->unsent)
        evbuffer_free(call->unsent);
    if (call->event_parts)
        evbuffer_free(call->event_parts);
    free(call);
}

static void call_finish(struct call *call, json_t *reply, const struct error *err)
{
    const struct call_handler *handler = call->handler;
    void *arg = call->arg;

    call_free(call);
    if (handler->done)
        handler->done(reply, err, arg);
}

void call_cancel(struct call *call)
{
    call_send(call, FRAME_CANCEL, NULL, 0);
    call_free(call);
}

void calls_fail(struct calls *calls, const struct error *err)
{
    while (!TAILQ_EMPTY(&calls->open))
        call_finish(TAILQ_FIRST(&calls->open), NULL, err);
}

static void deadline_passed(evutil_socket_t fd, short what, void *arg)
{
    struct call *call = arg;
    struct error err;

    error_set(&err, ERR_UNAVAILABLE,
              "the sandbox did not answer in time; try again, or start a new session");
    call_send(call, FRAME_CANCEL, NULL, 0);
    call_finish(call, NULL, &err);
}

void call_set_timeout(struct call *call, int64_t ms)
{
    if (!call->deadline)
        call->deadline = evtimer_new(call->calls->channel->base, deadline_passed, call);
    if (ms > 0)
        timer_start(call->deadline, ms);
    else
        evtimer_del(call->deadline);
}

void call_limit_events(struct call *call, int64_t total_size)
{
    call->events_endless = total_size == 0;
    call->event_room = total_size;
}

/* Sends what the credit allows, and returns how much that was. */
static size_t data_send(struct call *call, const char *bytes, size_t size)
{
    size_t sent = 0;

    while (sent < size && call->credit > 0) {
        size_t chunk = MIN(MIN(size - sent, (size_t)call->credit), LARGEST_CHUNK);
        call_send(call, FRAME_DATA, bytes + sent, chunk);
        call->credit -= (int64_t)chunk;
        sent += chunk;
    }
    return sent;
}

static size_t unsent_size(const struct call *call)
{
    return call->unsent ? evbuffer_get_length(call->unsent) : 0;
}

bool call_write(struct call *call, const void *bytes, size_t size)
{
    size_t sent = unsent_size(call) ? 0 : data_send(call, bytes, size);

    if (sent < size) {
        if (!call->unsent)
            call->unsent = evbuffer_new();
        evbuffer_add(call->unsent, (const char *)bytes + sent, size - sent);
    }
    return unsent_size(call) == 0;
}

void call_end(struct call *call)
{
    call->ending = true;
    if (unsent_size(call) == 0)
        call_send(call, FRAME_END, NULL, 0);
}

void call_grant(struct call *call, size_t size)
{
    uint8_t count[4];

    call->owed += size;
    if ((int64_t)call->owed < call->window / 4)
        return;
    if (call->claim && !claim_has_room(call->claim, call->claim->bytes)) {
        call->held_back_ms = monotonic_ms();
        timer_start(call->room_poll, ROOM_POLL_MS);
        return;
    }
    wire_put_u32(count, (uint32_t)call->owed);
    call->guest_credit += (int64_t)call->owed;
    call->owed = 0;
    call_send(call, FRAME_CREDIT, count, sizeof count);
}

void call_widen(struct call *call)
{
    int64_t more = WIRE_WINDOW - call->window;

    call->window += more;
    call->calls->windows += more;
    call->credit += more;
    call_grant(call, (size_t)more);
}

static void grant_retry(evutil_socket_t fd, short what, void *arg)
{
    call_grant(arg, 0);
}

void call_meter(struct call *call, struct claim *claim)
{
    call->claim = claim;
    call->room_poll = evtimer_new(call->calls->channel->base, grant_retry, call);
}

bool call_was_held_back(const struct call *call, int64_t ms)
{
    return call->held_back_ms && monotonic_ms() - call->held_back_ms <= ms;
}

static void call_count_kept(const struct call *call, int64_t size)
{
    if (call->claim)
        claim_set(call->claim, call->claim->bytes + size);
}

static bool guest_is_reading(const struct calls *calls)
{
    return (int64_t)channel_backlog(calls->channel) <= calls->windows + OUTPUT_SLACK;
}

/* Each of these returns what the guest did wrong, or NULL. The call may be gone afterwards. */

static const char *credit_received(struct call *call, const struct frame *frame)
{
    bool is_well_formed = frame->length == 4;

    if (is_well_formed)
        call->credit += wire_get_u32(frame->payload);
    if (!is_well_formed || call->credit > call->window || !guest_is_reading(call->calls))
        return "it granted credit for data that it had not read";
    size_t size = MIN(unsent_size(call), (size_t)call->credit);
    if (size == 0)
        return NULL;
    data_send(call, (const char *)evbuffer_pullup(call->unsent, (ssize_t)size), size);
    evbuffer_drain(call->unsent, size);
    if (call->ending)
        call_end(call);
    else if (unsent_size(call) == 0 && call->handler->drained)
        call->handler->drained(call->arg);
    return NULL;
}

static const char *output_received(struct call *call, const struct frame *frame)
{
    if (!call->handler->output)
        return "it sent output that nobody asked for";
    if (!call->handler->grants_credit)
        call_grant(call, frame->length);
    call->handler->output(frame->type == FRAME_STDERR, (const char *)frame->payload, frame->length,
                          call->arg);
    return NULL;
}

/* An upper bound on the values in a JSON text, found without parsing it. */
static int64_t values_estimate(const uint8_t *text, size_t size)
{
    int64_t count = 1;

    for (size_t i = 0; i < size; i++)
        count += (text[i] == ',') + (text[i] == '[') + (text[i] == '{');
    return count;
}

/* Credit cannot bound what values weigh, since a guest starts with a window's worth. */
static bool values_fit(const struct call *call, int64_t values)
{
    return values <= call->value_room &&
           (values < MANY_VALUES || !call->claim ||
            !claim_is_overdrawn(call->claim, values * JSON_VALUE_WEIGHT));
}

static const char *event_received(struct call *call, const struct frame *frame)
{
    const uint8_t *text = frame->payload;
    size_t size = frame->length;

    if (!call->handler->event)
        return "it sent an event that nobody asked for";
    if (call->handler->is_tunnel && !guest_is_reading(call->calls))
        return "it opened connections, and read nothing that was sent on them";
    call->event_room -= (int64_t)size;
    if (call->events_endless ? frame->type == FRAME_EVENT_PART : call->event_room < 0)
        return "it sent more results than the limit";
    call_grant(call, size);
    if (frame->type == FRAME_EVENT_PART && !call->event_parts)
        call->event_parts = evbuffer_new();
    if (call->event_parts) {
        evbuffer_add(call->event_parts, text, size);
        if (frame->type == FRAME_EVENT_PART)
            return NULL;
        size = evbuffer_get_length(call->event_parts);
        text = evbuffer_pullup(call->event_parts, -1);
    }
    int64_t values = call->events_endless ? 0 : values_estimate(text, size);
    scoped_json *event = values_fit(call, values)
                             ? json_loadb((const char *)text, size, JSON_ALLOW_NUL, NULL)
                             : NULL;
    if (event) {
        call->value_room -= values;
        call_count_kept(call, MAX(json_weight(event) - (int64_t)size, 0));
    }
    if (call->event_parts)
        evbuffer_drain(call->event_parts, size);
    call->handler->event(json_is_object(event) ? event : NULL, call->arg);
    return NULL;
}

static const char *reply_received(struct call *call, const struct frame *frame)
{
    scoped_json *reply =
        json_loadb((const char *)frame->payload, frame->length, JSON_ALLOW_NUL, NULL);
    const json_t *refusal = json_object_get(reply, "error");
    enum error_kind kind = error_kind_from_code(json_get_text(refusal, "code", NULL));
    struct error err;

    if (!json_is_object(reply))
        return "it sent a reply that is not a JSON object";
    /* Only the daemon knows whether a key is good, or a session over. */
    if (kind == ERR_UNAUTHORIZED || kind == ERR_ENDED || kind == ERR_INTERNAL)
        kind = ERR_UNAVAILABLE;
    if (refusal)
        error_set(&err, kind, "%s", json_get_text(refusal, "message", "the sandbox refused"));
    call_finish(call, refusal ? NULL : reply, refusal ? &err : NULL);
    return NULL;
}

static const char *frame_received(struct call *call, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_CREDIT:
        return credit_received(call, frame);
    case FRAME_REPLY:
        return reply_received(call, frame);
    case FRAME_DATA:
    case FRAME_STDERR:
    case FRAME_EVENT:
    case FRAME_EVENT_PART:
        call->guest_credit -= frame->length;
        if (call->guest_credit < 0)
            return "it sent more than its credit";
        call_count_kept(call, WIRE_HEADER_SIZE + frame->length);
        return frame->type == FRAME_DATA || frame->type == FRAME_STDERR
                   ? output_received(call, frame)
                   : event_received(call, frame);
    default:
        return "it sent a kind of frame that only the daemon may send";
    }
}

void calls_deliver(struct calls *calls, const struct frame *frame)
{
    const char *violation = NULL;
    struct call *call;

    TAILQ_FOREACH(call, &calls->open, link) {
        if (call->stream == frame->stream)
            break;
    }
    if (call)
        violation = frame_received(call, frame);
    else if (frame->stream == 0 || frame->stream > calls->last_stream)
        violation = "it used a stream that was never opened"; /* others crossed our cancel */
    if (violation)
        channel_violated(calls->channel, violation);
}
