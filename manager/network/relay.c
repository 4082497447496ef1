#include "manager/network/relay.h"

#include "common/wire/timer.h"
#include "manager/network/body.h"
#include "manager/network/client_hello.h"

enum {
    SET_UP_MS = 30000,
    LASTING_MS = 2000,
    ABANDONED_MS = 250,
    LINGER_MS = 5000,           /* to close on a client that still sends would cost it our answer */
    HALF_CLOSED_MS = 5 * 60000, /* of quiet */
    STEPS_PER_TURN = 32,
};

/* What is done with the bytes that one side sends. */
enum treatment { HOLD, READ_REQUEST, READ_HELLO, READ_BODY, READ_RESPONSE, PASS, DISCARD };

struct flow {
    struct duplex *from, *to; /* the server is NULL until it is joined */
    enum treatment treatment;
    struct evbuffer *input, *output;
    bool source_has_ended, is_done;
    int64_t carried;
};

struct relay {
    struct flow up, down;
    struct head request;
    struct body body;
    bool is_http; /* so it is over once the response is */
    bool is_joined, has_failed, has_lasted;
    struct error problem; /* if it has a kind */
    int64_t started_ms, moved_ms, quiet_ms;
    struct event *turn, *clock;
    const struct relay_handler *handler;
    void *arg;
};

/* With a timer, so that the loop polls first. */
static void relay_prompt(struct relay *relay)
{
    timer_start(relay->turn, 0);
}

static void server_drop(struct relay *relay)
{
    duplex_close(relay->up.to);
    relay->up.to = relay->down.from = NULL;
    relay->up.treatment = DISCARD;
    evbuffer_drain(relay->up.output, SIZE_MAX);
    relay->down.treatment = DISCARD;
    relay->down.source_has_ended = true;
    relay->is_http = true;
    relay_prompt(relay);
}

void relay_answer(struct relay *relay, struct head *response, const char *text)
{
    response->version = "HTTP/1.1";
    head_add(response, "Content-Type", "text/plain; charset=utf-8");
    head_add(response, "Content-Length", head_text(response, "%zu", strlen(text) + 1));
    head_add(response, "X-Content-Type-Options", "nosniff");
    head_add(response, "Cache-Control", "no-store");
    head_renew_connection(response, false);
    head_write(response, relay->down.output);
    if (!equal(relay->request.method, "HEAD"))
        evbuffer_add_printf(relay->down.output, "%s\n", text);
    server_drop(relay);
}

void relay_refuse(struct relay *relay, const struct error *why)
{
    static const int statuses[ERR_INTERNAL + 1] = {
        [ERR_INVALID] = 400, [ERR_UNAUTHORIZED] = 401, [ERR_FORBIDDEN] = 403, [ERR_NOT_FOUND] = 404,
        [ERR_ENDED] = 410,   [ERR_TOO_LARGE] = 431,    [ERR_LIMIT] = 429};
    scoped_free char *reason = xstrdup(why->text);
    scoped_head response = {.status = statuses[why->kind] ? statuses[why->kind] : 502,
                            .reason = reason};

    for (char *at = reason; *at; at++)
        *at = (char)(*at < ' ' || *at > '~' ? '?' : *at);
    relay->problem = *why;
    relay_answer(relay, &response, why->text);
}

/* Once the server's response has begun, all that is left is to cut it. */
static void relay_give_up(struct relay *relay, struct error why, const char *what)
{
    error_prefix(&why, "%s", what);
    if (relay->down.treatment == PASS)
        relay->has_failed = true;
    else
        relay_refuse(relay, &why);
}

static void response_give_up(struct relay *relay, const char *why)
{
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "%s", why);
    relay_give_up(relay, err, "the server gave no response");
}

static void request_read(struct relay *relay)
{
    struct error err;
    enum parse_result result = head_take(relay->up.input, HEAD_REQUEST, &relay->request, &err);

    if (result == PARSE_DONE && body_begin(&relay->body, &relay->request, &err)) {
        relay->up.treatment = HOLD;
        relay->handler->requested(&relay->request, relay->arg);
    } else if (result != PARSE_NEEDS_MORE) {
        relay_give_up(relay, err, "the request was not understood");
    }
}

static void hello_read(struct relay *relay)
{
    static const uint8_t access_denied[] = {21, 3, 3, 0, 2, 2, 49}; /* a fatal TLS alert */
    char name[HOST_SIZE];
    struct error err;
    enum parse_result result = client_hello_name(relay->up.input, name, &err);

    if (result == PARSE_NEEDS_MORE)
        return;
    if (relay->handler->greeted(name, result == PARSE_DONE ? NULL : &err, relay->arg)) {
        relay->up.treatment = relay->down.treatment = PASS;
        relay->is_joined = true;
    } else {
        evbuffer_add(relay->down.output, access_denied, sizeof access_denied);
        server_drop(relay);
    }
}

static bool awaits_upgrade(const struct relay *relay)
{
    return relay->down.treatment == READ_RESPONSE && head_asks_for_websocket(&relay->request);
}

static void body_read(struct relay *relay)
{
    struct error err;
    enum parse_result result = body_pass(&relay->body, relay->up.input, relay->up.output, &err);

    if (result == PARSE_FAILED)
        relay_give_up(relay, err, "the request was not understood");
    else if (result == PARSE_DONE && !awaits_upgrade(relay))
        relay->up.treatment = DISCARD;
}

static void response_read(struct relay *relay)
{
    scoped_head response = {0};
    struct error err;
    enum parse_result result = head_take(relay->down.input, HEAD_RESPONSE, &response, &err);
    bool is_upgrade = response.status == 101;

    if (result == PARSE_NEEDS_MORE)
        return;
    if (result == PARSE_FAILED || (is_upgrade && !awaits_upgrade(relay))) {
        response_give_up(relay, result == PARSE_FAILED ? err.text : "it changed protocol unasked");
        return;
    }
    relay->handler->responded(&response, relay->arg);
    if (response.status >= 200 || is_upgrade) {
        head_renew_connection(&response, is_upgrade);
        relay->down.treatment = PASS;
    }
    if (is_upgrade) {
        relay->up.treatment = PASS;
        relay->is_http = false;
    }
    head_write(&response, relay->down.output);
}

/* Whether anything changed. */
static bool flow_treat(struct relay *relay, struct flow *flow)
{
    static void (*const readers[DISCARD + 1])(struct relay *) = {[READ_REQUEST] = request_read,
                                                                 [READ_HELLO] = hello_read,
                                                                 [READ_BODY] = body_read,
                                                                 [READ_RESPONSE] = response_read};
    enum treatment before = flow->treatment;
    size_t size = evbuffer_get_length(flow->input);

    if (size == 0)
        return false;
    if (before == PASS)
        evbuffer_add_buffer(flow->output, flow->input);
    else if (before == DISCARD)
        evbuffer_drain(flow->input, size);
    else if (readers[before])
        readers[before](relay);
    return flow->treatment != before || evbuffer_get_length(flow->input) != size;
}

/* A server may answer and close before it has read everything, so the other flow goes on. */
static void flow_lose_sink(struct relay *relay, struct flow *flow)
{
    evbuffer_drain(flow->output, SIZE_MAX);
    flow->treatment = DISCARD;
    flow->is_done = !relay->is_http;
    relay->has_failed |= flow == &relay->down && (relay->is_http || !relay->is_joined);
}

static bool flow_write(struct relay *relay, struct flow *flow)
{
    size_t size = evbuffer_get_length(flow->output);
    enum duplex_result result = flow->to->ops->write(flow->to, flow->output);

    if (relay->is_joined && !relay->problem.kind)
        flow->carried += (int64_t)(size - evbuffer_get_length(flow->output));
    if (result == DUPLEX_BROKEN)
        flow_lose_sink(relay, flow);
    return result != DUPLEX_WAIT;
}

static bool flow_read(struct relay *relay, struct flow *flow)
{
    if (!flow->from || evbuffer_get_length(flow->input) >= LARGEST_HEAD)
        return false;
    size_t most = MIN(flow->from->portion, flow->to ? flow->to->portion : LARGEST_HEAD / 2);
    enum duplex_result result = duplex_read(flow->from, flow->input, most);

    flow->source_has_ended = result == DUPLEX_ENDED;
    if (flow->treatment == READ_RESPONSE && result == DUPLEX_ENDED)
        response_give_up(relay, "it closed the connection");
    else if (flow->treatment == READ_RESPONSE && result == DUPLEX_BROKEN)
        response_give_up(relay, flow->from->problem);
    else if (result == DUPLEX_BROKEN)
        relay->has_failed = true;
    return result != DUPLEX_WAIT;
}

static bool flow_end(struct relay *relay, struct flow *flow)
{
    if (flow->treatment == HOLD)
        return false;
    if (flow->treatment == READ_REQUEST || flow->treatment == READ_HELLO)
        relay->has_failed = true;
    else
        flow->is_done = !flow->to || flow->to->ops->end(flow->to) != DUPLEX_WAIT;
    return flow->is_done;
}

/* Whether it got anywhere. */
static bool flow_step(struct relay *relay, struct flow *flow)
{
    if (flow->is_done || relay->has_failed)
        return false;
    if (evbuffer_get_length(flow->output) > 0)
        return flow_write(relay, flow);
    if (flow_treat(relay, flow))
        return true;
    return flow->source_has_ended ? flow_end(relay, flow) : flow_read(relay, flow);
}

static int64_t deadline_ms(const struct relay *relay)
{
    if (relay->is_http && relay->down.is_done)
        return relay->moved_ms + LINGER_MS;
    if (!relay->is_joined)
        return relay->started_ms + SET_UP_MS;
    if (relay->up.is_done || relay->down.is_done)
        return relay->moved_ms + HALF_CLOSED_MS;
    return relay->quiet_ms ? relay->moved_ms + relay->quiet_ms : INT64_MAX;
}

static void clock_wind(struct relay *relay)
{
    bool may_last = relay->is_joined && !relay->has_lasted;
    int64_t next_ms =
        MIN(deadline_ms(relay), may_last ? relay->started_ms + LASTING_MS : INT64_MAX);

    if (next_ms != INT64_MAX)
        timer_start(relay->clock, next_ms - monotonic_ms());
}

static void clock_rang(evutil_socket_t fd, short what, void *arg)
{
    struct relay *relay = arg;

    if (monotonic_ms() >= deadline_ms(relay)) {
        relay->handler->finished(relay->arg);
        return;
    }
    if (relay->is_joined && !relay->has_lasted &&
        monotonic_ms() >= relay->started_ms + LASTING_MS) {
        relay->has_lasted = true;
        relay->handler->lasting(relay->arg);
    }
    clock_wind(relay);
}

static void relay_pump(void *arg)
{
    struct relay *relay = arg;
    bool was_answered = relay->is_http && relay->down.is_done;
    int steps = 0;

    for (bool has_moved = true; has_moved && steps < STEPS_PER_TURN; steps += has_moved) {
        has_moved = flow_step(relay, &relay->up);
        has_moved |= flow_step(relay, &relay->down);
    }
    if (relay->has_failed || (relay->up.is_done && relay->down.is_done)) {
        relay->handler->finished(relay->arg);
        return;
    }
    if (steps > 0 && !was_answered)
        relay->moved_ms = monotonic_ms();
    if (steps == STEPS_PER_TURN)
        relay_prompt(relay);
    clock_wind(relay);
}

static void turn_came(evutil_socket_t fd, short what, void *arg)
{
    relay_pump(arg);
}

struct relay *relay_new(struct event_base *base, struct duplex *client, int64_t quiet_ms,
                        const struct relay_handler *handler, void *arg)
{
    struct relay *relay = xcalloc(1, sizeof *relay);

    *relay =
        (struct relay){.up = {.from = client, .input = evbuffer_new(), .output = evbuffer_new()},
                       .down = {.to = client, .input = evbuffer_new(), .output = evbuffer_new()},
                       .started_ms = monotonic_ms(),
                       .moved_ms = monotonic_ms(),
                       .quiet_ms = quiet_ms,
                       .turn = evtimer_new(base, turn_came, relay),
                       .clock = evtimer_new(base, clock_rang, relay),
                       .handler = handler,
                       .arg = arg};
    client->ready = relay_pump;
    client->arg = relay;
    relay_prompt(relay);
    return relay;
}

static void flow_clear(const struct flow *flow)
{
    duplex_close(flow->from);
    evbuffer_free(flow->input);
    evbuffer_free(flow->output);
}

void relay_free(struct relay *relay)
{
    flow_clear(&relay->up);
    flow_clear(&relay->down);
    head_clear(&relay->request);
    event_free(relay->turn);
    event_free(relay->clock);
    free(relay);
}

void relay_read_request(struct relay *relay)
{
    relay->up.treatment = READ_REQUEST;
}

struct head *relay_request(struct relay *relay)
{
    return &relay->request;
}

static void server_take(struct relay *relay, struct duplex *server, enum treatment up,
                        enum treatment down)
{
    server->ready = relay_pump;
    server->arg = relay;
    relay->up.to = relay->down.from = server;
    relay->up.treatment = up;
    relay->down.treatment = down;
    relay->is_joined = up != READ_HELLO;
    relay_prompt(relay);
}

void relay_join(struct relay *relay, struct duplex *server)
{
    server_take(relay, server, PASS, PASS);
}

void relay_join_tls(struct relay *relay, struct duplex *server)
{
    evbuffer_add_printf(relay->down.output, "HTTP/1.1 200 Connection established\r\n\r\n");
    server_take(relay, server, READ_HELLO, HOLD);
}

void relay_forward(struct relay *relay, struct duplex *server, const char *proxy_authorization)
{
    head_renew_connection(&relay->request, head_asks_for_websocket(&relay->request));
    if (proxy_authorization)
        head_add(&relay->request, "Proxy-Authorization",
                 head_text(&relay->request, "%s", proxy_authorization));
    head_write(&relay->request, relay->up.output);
    relay->is_http = true;
    server_take(relay, server, READ_BODY, READ_RESPONSE);
}

bool relay_seems_abandoned(const struct relay *relay)
{
    return relay->up.source_has_ended && monotonic_ms() >= relay->moved_ms + ABANDONED_MS;
}

struct relay_totals relay_totals(const struct relay *relay)
{
    return (struct relay_totals){.to_server = relay->up.carried,
                                 .to_client = relay->down.carried,
                                 .duration_ms = monotonic_ms() - relay->started_ms,
                                 .problem = relay->problem.kind ? &relay->problem : NULL};
}
