/* Connections: between requests, when their client hangs up, and after their last request. */
#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>

#include "manager/http/internal.h"

enum { LINGER_MS = 10000, MOST_LINGERING = 256 };

/* Closing a socket with unread input resets it, and a client that is still sending its body would
 * see a broken pipe in place of our refusal. So we read on for a while. */
struct lingering {
    struct http_server *server;
    struct event *readable;
    int64_t until_ms;
    TAILQ_ENTRY(lingering) link;
};

static void lingering_close(struct lingering *lingering)
{
    int fd = event_get_fd(lingering->readable);

    TAILQ_REMOVE(&lingering->server->lingering, lingering, link);
    lingering->server->lingering_count--;
    event_free(lingering->readable);
    close(fd);
    free(lingering);
}

static void lingering_read(evutil_socket_t fd, short what, void *arg)
{
    struct lingering *lingering = arg;
    ssize_t count =
        recv(fd, NULL, 4 * MIB, MSG_TRUNC | MSG_DONTWAIT); /* discards without copying */

    if (count == 0 || (count < 0 && errno != EAGAIN) || monotonic_ms() >= lingering->until_ms)
        lingering_close(lingering);
}

static void lingering_begin(struct http_server *server, int closing_fd)
{
    int fd = server->lingering_count < MOST_LINGERING ? fcntl(closing_fd, F_DUPFD_CLOEXEC, 0) : -1;
    struct timeval quiet = timeval_from_ms(LINGER_MS);

    if (fd < 0)
        return;
    struct lingering *lingering = xcalloc(1, sizeof *lingering);
    *lingering = (struct lingering){.server = server, .until_ms = monotonic_ms() + LINGER_MS};
    lingering->readable =
        event_new(server->base, fd, EV_READ | EV_PERSIST, lingering_read, lingering);
    event_add(lingering->readable, &quiet);
    shutdown(fd, SHUT_WR);
    TAILQ_INSERT_TAIL(&server->lingering, lingering, link);
    server->lingering_count++;
}

void lingering_close_all(struct http_server *server)
{
    while (!TAILQ_EMPTY(&server->lingering))
        lingering_close(TAILQ_FIRST(&server->lingering));
}

/* MHD's own timeout starts again at every byte, so it would let headers trickle in for ever. */
void connection_set_idle(struct connection *connection, bool is_idle)
{
    if (connection->is_idle)
        TAILQ_REMOVE(&connection->server->idle, connection, link);
    connection->is_idle = is_idle;
    if (is_idle) {
        TAILQ_INSERT_TAIL(&connection->server->idle, connection, link);
        timer_start(connection->deadline, CLIENT_TIMEOUT_MS);
    } else {
        evtimer_del(connection->deadline);
    }
}

/* MHD then sees the end, and closes it. */
static void connection_cut(evutil_socket_t fd, short what, void *arg)
{
    struct connection *connection = arg;

    connection_set_idle(connection, false);
    shutdown(connection->fd, SHUT_RDWR);
}

void connection_watch(struct connection *connection, int operation)
{
    struct epoll_event hangup = {.events = EPOLLRDHUP | EPOLLONESHOT, .data.ptr = connection};

    epoll_ctl(connection->server->hangups_fd, operation, connection->fd, &hangup);
}

void connection_changed(void *arg, struct MHD_Connection *mhd, void **state,
                        enum MHD_ConnectionNotificationCode code)
{
    struct http_server *server = arg;
    struct connection *connection = *state;

    if (code == MHD_CONNECTION_NOTIFY_STARTED) {
        /* Idle connections make way, or anyone could fill the server without a key. */
        server->connection_count++;
        if (server->connection_count > MOST_CONNECTIONS - 64 && !TAILQ_EMPTY(&server->idle))
            connection_cut(-1, 0, TAILQ_FIRST(&server->idle));
        connection = xcalloc(1, sizeof *connection);
        *state = connection;
        connection->server = server;
        connection->fd =
            MHD_get_connection_info(mhd, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        connection->deadline = evtimer_new(server->base, connection_cut, connection);
        connection_set_idle(connection, true);
        connection_watch(connection, EPOLL_CTL_ADD);
        return;
    }
    connection_watch(connection, EPOLL_CTL_DEL);
    if (connection->has_unread_body)
        lingering_begin(server, connection->fd);
    connection_set_idle(connection, false);
    server->connection_count--;
    event_free(connection->deadline);
    free(connection);
}
