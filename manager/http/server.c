#include <sys/epoll.h>

#include "manager/http/internal.h"

enum {
    CONNECTION_MEMORY = 128 * 1024,
    SPARE_CONNECTIONS = 128, /* beyond the limit, to be told that they are beyond it */
};

static void server_run(evutil_socket_t fd, short what, void *arg)
{
    struct http_server *server = arg;
    MHD_UNSIGNED_LONG_LONG wait_ms;

    MHD_run(server->daemon);
    if (MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES)
        timer_start(server->run, (int64_t)wait_ms);
}

static void hangups_read(evutil_socket_t fd, short what, void *arg)
{
    struct epoll_event hangup;

    while (epoll_wait(fd, &hangup, 1, 0) == 1)
        connection_hung_up(hangup.data.ptr);
}

static void request_completed(void *arg, struct MHD_Connection *mhd, void **state,
                              enum MHD_RequestTerminationCode code)
{
    if (*state)
        request_finished_by_server(*state);
    *state = NULL;
}

/* MHD would turn %2F into a separator. Routing decodes each part for itself. */
static size_t leave_escaped(void *arg, struct MHD_Connection *mhd, char *text)
{
    return strlen(text);
}

struct http_server *http_start(struct event_base *base, int listener,
                               const struct http_options *options, struct error *err)
{
    struct http_server *server = xcalloc(1, sizeof *server);
    struct MHD_OptionItem tls[] = {
        {options->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
         (void *)options->certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)options->private_key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"},
        {MHD_OPTION_END, 0, NULL},
    };

    *server = (struct http_server){.base = base, .options = options};
    TAILQ_INIT(&server->idle);
    TAILQ_INIT(&server->lingering);
    TAILQ_INIT(&server->requests);
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (options->certificate ? MHD_USE_TLS : 0),
        0, NULL, NULL, request_advance, server,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(MOST_CONNECTIONS + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_MEMORY,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)(CLIENT_TIMEOUT_MS / 1000),
        MHD_OPTION_NOTIFY_COMPLETED, request_completed, server,
        MHD_OPTION_NOTIFY_CONNECTION, connection_changed, server,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_escaped, NULL,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon) {
        error_set(err, ERR_INVALID, "cannot start the HTTP server%s",
                  options->certificate ? " with TLS; check that --tls-cert and --tls-key are PEM "
                                         "files that belong together"
                                       : "; check the limit on open files");
        free(server);
        return NULL;
    }
    int epoll_fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    server->hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    server->ready = event_new(base, epoll_fd, EV_READ | EV_PERSIST, server_run, server);
    server->hangups =
        event_new(base, server->hangups_fd, EV_READ | EV_PERSIST, hangups_read, server);
    server->run = evtimer_new(base, server_run, server);
    event_add(server->ready, NULL);
    event_add(server->hangups, NULL);
    event_schedule(server->run);
    return server;
}

void http_stop(struct http_server *server)
{
    struct http_request *request;
    int listener = MHD_quiesce_daemon(server->daemon);

    fd_release(&listener);
    for (int turn = 0; turn < 4; turn++) /* a resumed reply takes a few to get out */
        MHD_run(server->daemon);
    TAILQ_FOREACH(request, &server->requests, link)
        request_drop(request); /* MHD cannot stop with one suspended */
    MHD_run(server->daemon);
    event_free(server->ready);
    MHD_stop_daemon(server->daemon);

    lingering_close_all(server);
    event_free(server->run);
    event_free(server->hangups);
    close(server->hangups_fd);
    free(server);
}
