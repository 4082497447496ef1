#include "images/guest/ports.h"

#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>

#include "images/guest/network_guard.h"
#include "images/guest/requests.h"
#include "images/guest/tunnel.h"

struct port {
    int number;
    struct event *readable; /* pending only while the daemon waits */
    TAILQ_ENTRY(port) link;
};

/* A connection to a server of the user's, until it is made. */
struct attempt {
    struct stream *stream;
    int port, family;
    struct event *connected;
};

static TAILQ_HEAD(, port) ports = TAILQ_HEAD_INITIALIZER(ports);
static struct stream *waiting; /* for the next connection; or NULL */
static char trouble[200];      /* for the next that waits; or empty */

/* Binds or connects a new socket. -1, with errno set, on failure. */
static int loopback_socket(int family, int port, bool listens)
{
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT, 0};
    struct sockaddr *to = family == AF_INET ? (struct sockaddr *)&four : (struct sockaddr *)&six;
    socklen_t size = family == AF_INET ? sizeof four : sizeof six;
    int on = 1, fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (listens ? network_guard_bind(fd) && bind(fd, to, size) == 0 && listen(fd, SOMAXCONN) == 0
                : connect(fd, to, size) == 0 || errno == EINPROGRESS)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static struct port *port_find(int64_t number)
{
    struct port *port;

    TAILQ_FOREACH(port, &ports, link) {
        if (port->number == number)
            break;
    }
    return port;
}

static void waiting_set(struct stream *stream)
{
    const struct port *port;

    waiting = stream;
    TAILQ_FOREACH(port, &ports, link) {
        if (stream)
            event_add(port->readable, NULL);
        else
            event_del(port->readable);
    }
}

static void connection_came(evutil_socket_t fd, short what, void *arg)
{
    struct port *port = arg;
    struct stream *stream = waiting;
    int connection = accept4(fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (connection >= 0) {
        waiting_set(NULL);
        TAILQ_REMOVE(&ports, port, link); /* so that a busy one takes turns with the rest */
        TAILQ_INSERT_TAIL(&ports, port, link);
        tunnel_start(stream, connection, port->number);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        stream_fail_errno(stream, "accept", "a connection");
    }
}

static void port_open(int number)
{
    int fd = loopback_socket(AF_INET, number, true);

    if (fd < 0) {
        snprintf(trouble, sizeof trouble,
                 "it needs port %d (%s); stop the program that has it, or start a new session",
                 number, strerror(errno));
        return;
    }
    struct port *port = xcalloc(1, sizeof *port);
    *port =
        (struct port){.number = number,
                      .readable = event_new(loop, fd, EV_READ | EV_PERSIST, connection_came, port)};
    TAILQ_INSERT_TAIL(&ports, port, link);
}

static bool is_listed(const json_t *numbers, int number)
{
    for (size_t i = 0; i < json_array_size(numbers); i++) {
        if (json_integer_value(json_array_get(numbers, i)) == number)
            return true;
    }
    return false;
}

static void trouble_tell(void)
{
    if (!waiting || !*trouble)
        return;
    stream_fail(waiting, "conflict", "%s", trouble);
    *trouble = '\0';
}

void ports_follow(const json_t *wanted)
{
    struct port *port, *next;

    TAILQ_FOREACH_REMOVING(port, next, &ports, link) {
        if (!is_listed(wanted, port->number)) {
            TAILQ_REMOVE(&ports, port, link);
            watch_close(&port->readable);
            free(port);
        }
    }
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        int number = (int)json_integer_value(json_array_get(wanted, i));
        if (!port_find(number))
            port_open(number);
    }
    waiting_set(waiting);
    trouble_tell();
}

static void waiting_closed(struct stream *stream)
{
    waiting_set(NULL);
}

void request_net_accept(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {.closed = waiting_closed};

    if (waiting) {
        stream_fail(stream, "conflict", "another request waits for the next connection");
        return;
    }
    stream_adopt(stream, &handler, NULL);
    waiting_set(stream);
    trouble_tell();
}

static void attempt_start(struct attempt *attempt);

/* A server on "localhost" may have taken either address. */
static void attempt_fail(struct attempt *attempt)
{
    if (attempt->family == AF_INET) {
        attempt->family = AF_INET6;
        attempt_start(attempt);
        return;
    }
    stream_fail(attempt->stream, "not_found",
                "nothing in the sandbox listens on port %d; start the server there, and try again",
                attempt->port);
}

static void attempt_ended(evutil_socket_t fd, short what, void *arg)
{
    struct attempt *attempt = arg;
    socklen_t size = sizeof(int);
    int cause = 0;

    getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &size);
    if (cause) {
        watch_close(&attempt->connected);
        attempt_fail(attempt);
        return;
    }
    tunnel_start(attempt->stream, watch_release(&attempt->connected), attempt->port);
    free(attempt);
}

static void attempt_start(struct attempt *attempt)
{
    int fd = loopback_socket(attempt->family, attempt->port, false);

    if (fd < 0) {
        attempt_fail(attempt);
        return;
    }
    attempt->connected = event_new(loop, fd, EV_WRITE, attempt_ended, attempt);
    event_add(attempt->connected, NULL);
}

static void attempt_closed(struct stream *stream)
{
    struct attempt *attempt = stream->owner;

    watch_close(&attempt->connected);
    free(attempt);
}

void request_net_connect(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {.closed = attempt_closed};
    int port = (int)json_get_integer(request, "port", 0);

    if (port_find(port)) {
        stream_fail(stream, "forbidden", "port %d leads out of the sandbox; choose another", port);
        return;
    }
    struct attempt *attempt = xcalloc(1, sizeof *attempt);
    *attempt = (struct attempt){.stream = stream, .port = port, .family = AF_INET};
    stream_adopt(stream, &handler, attempt);
    attempt_start(attempt);
}
