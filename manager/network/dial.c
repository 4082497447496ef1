#include "manager/network/dial.h"

#include <errno.h>
#include <ifaddrs.h>
#include <netdb.h>

#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/network/head.h"
#include "manager/network/lookup.h"
#include "manager/network/socket.h"
#include "manager/network/tls.h"
#include "manager/network/upstream.h"

/* An address that is silent for this long gets a rival, as in RFC 8305. */
enum { HEAD_START_MS = 250, LONGEST_DIAL_S = 20 };

struct attempt {
    struct dial *dial;
    struct event *connected; /* NULL unless it is under way */
};

struct dial {
    struct dialler *dialler;
    struct dial_target target;
    struct upstream upstream;
    struct dialled dialled;
    struct lookup *lookup;
    struct addresses hop; /* the target's or the proxy's */
    struct attempt attempts[MOST_ADDRESSES];
    size_t started, failed;
    int cause; /* of the latest failure */
    struct event *next_attempt, *deadline;
    struct event *proxy_replied;
    struct evbuffer *proxy_reply;
    dial_done_fn *done;
    void *arg;
};

void dialler_shield(struct dialler *dialler, int listener)
{
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof name;
    char port[NI_MAXSERV] = "";
    int64_t number = 0;

    getsockname(listener, (struct sockaddr *)&name, &size);
    getnameinfo((struct sockaddr *)&name, size, NULL, 0, port, sizeof port, NI_NUMERICSERV);
    integer_parse(port, 1, LAST_PORT, &number);
    dialler->listeners[dialler->listener_count].address =
        address_of_socket((struct sockaddr *)&name);
    dialler->listeners[dialler->listener_count++].port = (int)number;
}

void dialler_clear(struct dialler *dialler)
{
    tls_context_free(dialler->tls);
}

static bool address_equal(struct address a, const struct address *b)
{
    return memcmp(a.bytes, b->bytes, sizeof a.bytes) == 0;
}

static bool is_this_hosts(const struct address *address)
{
    struct ifaddrs *interfaces;
    bool is_found = address_is_loopback(address);

    if (getifaddrs(&interfaces) != 0)
        return true;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        const struct sockaddr *own = each->ifa_addr;
        if (own && (own->sa_family == AF_INET || own->sa_family == AF_INET6))
            is_found |= address_equal(address_of_socket(own), address);
    }
    freeifaddrs(interfaces);
    return is_found;
}

static bool is_own_listener(const struct dialler *dialler, const struct address *address, int port)
{
    for (size_t i = 0; i < dialler->listener_count; i++) {
        const struct address *bound = &dialler->listeners[i].address;
        struct address_text text = address_text(bound);
        bool is_everywhere = equal(text.text, "0.0.0.0") || equal(text.text, "::");
        if (port == dialler->listeners[i].port &&
            (is_everywhere ? is_this_hosts(address) : address_equal(*bound, address)))
            return true;
    }
    return false;
}

static bool address_passes(const struct dial *dial, const struct address *address,
                           struct error *err)
{
    const struct dial_target *target = &dial->target;

    if (!target->is_service && is_own_listener(dial->dialler, address, target->endpoint.port))
        return error_set(err, ERR_FORBIDDEN, "its address is the daemon's own");
    return reach_allows_address(target->reach, address, target->is_service, err);
}

/* Frees the event, and returns its descriptor. */
static int socket_release(struct event **event)
{
    int fd = event_get_fd(*event);

    event_free(*event);
    *event = NULL;
    return fd;
}

static void attempts_end(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++) {
        if (dial->attempts[i].connected)
            close(socket_release(&dial->attempts[i].connected));
    }
    evtimer_del(dial->next_attempt);
}

void dial_cancel(struct dial *dial)
{
    if (dial->lookup)
        lookup_cancel(dial->lookup);
    attempts_end(dial);
    event_free(dial->next_attempt);
    event_free(dial->deadline);
    if (dial->proxy_replied)
        close(socket_release(&dial->proxy_replied));
    evbuffer_free(dial->proxy_reply);
    free(dial->upstream.authorization);
    free(dial);
}

static void dial_finish(struct dial *dial, const struct error *err)
{
    scoped_free char *authorization = xstrdup_or_null(dial->upstream.authorization);
    struct dialled dialled = dial->dialled;
    dial_done_fn *done = dial->done;
    void *arg = dial->arg;

    dial_cancel(dial);
    dialled.proxy_authorization = authorization;
    done(err ? NULL : &dialled, err, arg);
}

static void dial_succeed(struct dial *dial, int fd)
{
    struct dialler *dialler = dial->dialler;

    if (dial->target.kind == DIAL_OUR_TLS && !dialler->tls)
        dialler->tls = tls_client_context();
    dial->dialled.server =
        dial->target.kind == DIAL_OUR_TLS
            ? tls_duplex(dialler->base, fd, tls_client(dialler->tls, dial->target.endpoint.host))
            : socket_duplex(dialler->base, fd);
    dial_finish(dial, NULL);
}

static void hop_fail(struct dial *dial, struct error err)
{
    if (dial->upstream.is_used)
        error_prefix(&err, "the daemon's upstream proxy");
    err.kind = ERR_UNAVAILABLE;
    dial_finish(dial, &err);
}

static void deadline_passed(evutil_socket_t fd, short what, void *arg)
{
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "there was no answer in %d s", LONGEST_DIAL_S);
    hop_fail(arg, err);
}

/* A TLS server waits for its client, so nothing follows the proxy's reply yet. */
static void proxy_reply_read(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    scoped_head head = {0};
    struct error err;
    int count = evbuffer_read(dial->proxy_reply, fd, LARGEST_HEAD);

    if (count < 0 && errno == EAGAIN)
        return;
    error_set(&err, ERR_UNAVAILABLE, "it closed the connection");
    enum parse_result result =
        count > 0 ? head_take(dial->proxy_reply, HEAD_RESPONSE, &head, &err) : PARSE_FAILED;
    if (result == PARSE_NEEDS_MORE)
        return;
    if (result == PARSE_DONE && head.status / 100 == 2) {
        dial_succeed(dial, socket_release(&dial->proxy_replied));
        return;
    }
    if (result == PARSE_DONE)
        upstream_refusal(head.status, head.reason, &err);
    hop_fail(dial, err);
}

static void proxy_ask(struct dial *dial, int fd)
{
    struct endpoint_text target = endpoint_text(&dial->target.endpoint, ANY_PORT);
    scoped_head head = {.method = "CONNECT", .target = target.text, .version = "HTTP/1.1"};
    struct evbuffer *request = evbuffer_new();

    head_add(&head, "Host", target.text);
    if (dial->upstream.authorization)
        head_add(&head, "Proxy-Authorization", dial->upstream.authorization);
    head_write(&head, request);
    evbuffer_write(request, fd); /* a new socket has room, and a failure shows in the reply */
    evbuffer_free(request);
    dial->proxy_replied =
        event_new(dial->dialler->base, fd, EV_READ | EV_PERSIST, proxy_reply_read, dial);
    event_add(dial->proxy_replied, NULL);
}

static void attempt_fail(struct dial *dial, int cause)
{
    dial->cause = cause;
    dial->failed++;
    event_schedule(dial->next_attempt);
}

static void attempt_ended(evutil_socket_t fd, short what, void *arg)
{
    struct attempt *attempt = arg;
    struct dial *dial = attempt->dial;
    socklen_t size = sizeof(int);
    int cause = 0;

    socket_release(&attempt->connected);
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    if (cause) {
        close(fd);
        attempt_fail(dial, cause);
        return;
    }
    attempts_end(dial);
    if (!dial->upstream.is_used)
        dial->dialled.address = dial->hop.items[attempt - dial->attempts];
    dial->dialled.is_proxy = dial->upstream.is_used && dial->target.kind == DIAL_HTTP;
    if (dial->upstream.is_used && !dial->dialled.is_proxy)
        proxy_ask(dial, fd);
    else
        dial_succeed(dial, fd);
}

static void attempt_start(struct dial *dial)
{
    int port = dial->upstream.is_used ? dial->upstream.endpoint.port : dial->target.endpoint.port;
    struct attempt *attempt = &dial->attempts[dial->started];
    struct sockaddr_storage to = {0};
    socklen_t size = address_to_socket(&dial->hop.items[dial->started++], port, &to);
    int fd = socket(to.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0 || (connect(fd, (struct sockaddr *)&to, size) != 0 && errno != EINPROGRESS)) {
        attempt_fail(dial, errno);
        fd_release(&fd);
        return;
    }
    *attempt = (struct attempt){
        dial, event_new(dial->dialler->base, fd, EV_WRITE, attempt_ended, attempt)};
    event_add(attempt->connected, NULL);
    timer_start(dial->next_attempt, HEAD_START_MS);
}

static void attempts_proceed(evutil_socket_t fd, short what, void *arg)
{
    struct dial *dial = arg;
    struct error err;

    if (dial->started < dial->hop.count) {
        attempt_start(dial);
    } else if (dial->failed == dial->started) {
        error_set(&err, ERR_UNAVAILABLE, "%s", strerror(dial->cause));
        hop_fail(dial, err);
    }
}

static void proxy_found(const struct addresses *found, const struct error *err, void *arg)
{
    struct dial *dial = arg;

    dial->lookup = NULL;
    if (err) {
        hop_fail(dial, *err);
        return;
    }
    dial->hop = *found;
    attempt_start(dial);
}

static void proxy_find(struct dial *dial)
{
    dial->lookup =
        lookup_start(dial->dialler->base, dial->upstream.endpoint.host, proxy_found, dial);
}

static void target_found(const struct addresses *found, const struct error *err, void *arg)
{
    struct dial *dial = arg;
    struct error refusal;

    dial->lookup = NULL;
    if (err) {
        dial_finish(dial, err);
        return;
    }
    for (size_t i = 0; i < found->count; i++) {
        if (address_passes(dial, &found->items[i], &refusal))
            dial->hop.items[dial->hop.count++] = found->items[i];
    }
    dial->dialled.is_judged = true;
    dial->dialled.address = dial->hop.items[0];
    /* A proxy chooses among them itself, so all must pass. */
    if (dial->hop.count == 0 || (dial->upstream.is_used && dial->hop.count < found->count))
        dial_finish(dial, &refusal);
    else if (dial->upstream.is_used)
        proxy_find(dial);
    else
        attempt_start(dial);
}

/* An address needs no resolver, and a proxy knows nothing of the ranges that a request denied. */
static bool is_left_to_proxy(const struct dial *dial)
{
    const struct dial_target *target = &dial->target;
    struct address address;

    return dial->upstream.is_used && !address_parse(target->endpoint.host, &address) &&
           target->reach->denied_ranges.count == 0 &&
           (dial->dialler->proxy_resolves || target->is_service);
}

struct dial *dial_start(struct dialler *dialler, const struct dial_target *target,
                        dial_done_fn *done, void *arg, struct error *err)
{
    struct upstream upstream = {0};

    if (target->kind != DIAL_TCP &&
        !upstream_for(&target->endpoint, target->kind != DIAL_HTTP, &upstream, err))
        return NULL;
    struct dial *dial = xcalloc(1, sizeof *dial);
    *dial = (struct dial){.dialler = dialler,
                          .target = *target,
                          .upstream = upstream,
                          .next_attempt = evtimer_new(dialler->base, attempts_proceed, dial),
                          .deadline = evtimer_new(dialler->base, deadline_passed, dial),
                          .proxy_reply = evbuffer_new(),
                          .done = done,
                          .arg = arg};
    timer_start(dial->deadline, LONGEST_DIAL_S * INT64_C(1000));
    if (is_left_to_proxy(dial))
        proxy_find(dial);
    else
        dial->lookup = lookup_start(dialler->base, target->endpoint.host, target_found, dial);
    return dial;
}
