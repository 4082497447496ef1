#include "manager/network/socket.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "common/wire/base.h"

enum { LARGEST_READ = 128 * 1024, MOST_UNSENT = 128 * 1024, KEEPALIVE_S = 60 };

struct socket {
    struct duplex duplex;
    int fd;
    SSL *tls; /* or NULL */
    struct event *readable, *writable;
    bool has_ended;
    bool was_reset; /* a write was told so, and a read will see only an end */
};

static void socket_ready(evutil_socket_t fd, short what, void *arg)
{
    const struct duplex *duplex = arg;

    duplex->ready(duplex->arg);
}

static enum duplex_result socket_await(struct event *event)
{
    event_add(event, NULL);
    return DUPLEX_WAIT;
}

static enum duplex_result socket_broken(struct socket *socket, const char *why)
{
    if (!*socket->duplex.problem) /* the first is the cause */
        copy_text(socket->duplex.problem, sizeof socket->duplex.problem, why);
    return DUPLEX_BROKEN;
}

static enum duplex_result socket_failed(struct socket *socket, struct event *event)
{
    socket->was_reset |= errno == ECONNRESET;
    return errno == EAGAIN ? socket_await(event) : socket_broken(socket, strerror(errno));
}

static enum duplex_result tls_failed(struct socket *socket, int returned)
{
    int cause = errno, kind = SSL_get_error(socket->tls, returned);
    long verdict = SSL_get_verify_result(socket->tls);
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return socket_await(kind == SSL_ERROR_WANT_READ ? socket->readable : socket->writable);
    if (kind == SSL_ERROR_ZERO_RETURN)
        return DUPLEX_ENDED;
    scoped_free char *why =
        verdict == X509_V_OK
            ? xasprintf("TLS failed (%s)", reason ? reason : strerror(cause))
            : xasprintf("its certificate was refused (%s)", X509_verify_cert_error_string(verdict));
    return socket_broken(socket, why);
}

static enum duplex_result socket_read(struct duplex *duplex, struct evbuffer *into, size_t most)
{
    static char bytes[LARGEST_READ]; /* so that an idle connection holds no room of its own */
    struct socket *socket = (struct socket *)duplex;
    int size = (int)MIN(most, sizeof bytes);
    ssize_t count =
        socket->tls ? SSL_read(socket->tls, bytes, size) : read(socket->fd, bytes, size);

    if (count > 0) {
        evbuffer_add(into, bytes, (size_t)count);
        return DUPLEX_DONE;
    }
    if (socket->tls)
        return tls_failed(socket, (int)count);
    if (count == 0)
        return socket->was_reset ? DUPLEX_BROKEN : DUPLEX_ENDED;
    return socket_failed(socket, socket->readable);
}

static enum duplex_result socket_write(struct duplex *duplex, struct evbuffer *from)
{
    struct socket *socket = (struct socket *)duplex;

    if (!socket->tls)
        return evbuffer_write(from, socket->fd) > 0 ? DUPLEX_DONE
                                                    : socket_failed(socket, socket->writable);
    int count = SSL_write(socket->tls, evbuffer_pullup(from, -1), (int)evbuffer_get_length(from));
    if (count > 0) {
        evbuffer_drain(from, (size_t)count);
        return DUPLEX_DONE;
    }
    enum duplex_result result = tls_failed(socket, count);
    return result == DUPLEX_ENDED ? socket_broken(socket, "it closed the connection") : result;
}

static enum duplex_result socket_end(struct duplex *duplex)
{
    struct socket *socket = (struct socket *)duplex;
    int returned = socket->tls && SSL_is_init_finished(socket->tls) ? SSL_shutdown(socket->tls) : 0;

    if (returned < 0 && tls_failed(socket, returned) == DUPLEX_WAIT)
        return DUPLEX_WAIT;
    shutdown(socket->fd, SHUT_WR);
    socket->has_ended = true;
    return DUPLEX_DONE;
}

static void socket_close(struct duplex *duplex)
{
    struct socket *socket = (struct socket *)duplex;
    struct linger reset = {.l_onoff = 1};

    /* A stream that was cut must not pass for a whole one. */
    if (!socket->has_ended)
        setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    event_free(socket->readable);
    event_free(socket->writable);
    SSL_free(socket->tls);
    close(socket->fd);
    free(socket);
}

static void option_set(int fd, int level, int name, int value)
{
    setsockopt(fd, level, name, &value, sizeof value);
}

struct duplex *tls_duplex(struct event_base *base, int fd, SSL *tls)
{
    static const struct duplex_ops ops = {socket_read, socket_write, socket_end, socket_close};
    struct socket *socket = xcalloc(1, sizeof *socket);

    *socket = (struct socket){.duplex = {.ops = &ops, .portion = LARGEST_READ},
                              .fd = fd,
                              .tls = tls,
                              .readable = event_new(base, fd, EV_READ, socket_ready, socket),
                              .writable = event_new(base, fd, EV_WRITE, socket_ready, socket)};
    option_set(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    option_set(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, MOST_UNSENT);
    /* The program's own keepalives stop at the sandbox's loopback. */
    option_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    option_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_S);
    if (tls) {
        SSL_set_fd(tls, fd);
        SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                              SSL_MODE_RELEASE_BUFFERS);
        SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    }
    return &socket->duplex;
}

struct duplex *socket_duplex(struct event_base *base, int fd)
{
    return tls_duplex(base, fd, NULL);
}
