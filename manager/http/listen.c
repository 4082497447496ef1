#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>

#include "common/units.h"
#include "manager/http/http.h"

static struct addrinfo *address_resolve(const char *address, const char *flag, struct error *err)
{
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found = NULL;
    const char *colon = strrchr(address, ':');
    int64_t port;

    if (colon && colon > address && integer_parse(colon + 1, 0, 65535, &port)) {
        bool bracketed = address[0] == '[' && colon[-1] == ']';
        scoped_free char *host =
            xstrndup(address + bracketed, (size_t)(colon - address - 2 * bracketed));
        if (getaddrinfo(equal(host, "localhost") ? "127.0.0.1" : host, colon + 1, &hints, &found) ==
            0)
            return found;
    }
    error_set(err, ERR_INVALID,
              "cannot listen on \"%.200s\"; give %s as HOST:PORT, with a host such as 127.0.0.1",
              address, flag);
    return NULL;
}

static bool address_is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static char *socket_name(int fd)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getsockname(fd, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return address.ss_family == AF_INET6 ? xasprintf("[%s]:%s", host, port)
                                         : xasprintf("%s:%s", host, port);
}

int http_listen(const char *address, const char *flag, char **bound, bool *is_loopback,
                struct error *err)
{
    struct addrinfo *found = address_resolve(address, flag, err);
    /* Left alone, the kernel queues megabytes for each client, and a slow one's progress would not
     * show for minutes. */
    int on = 1, most_unsent = 128 * 1024;

    if (!found)
        return -1;
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent, sizeof most_unsent) == 0 &&
        bind(fd, found->ai_addr, found->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
        *bound = socket_name(fd);
        *is_loopback = address_is_loopback(found->ai_addr);
    } else {
        if (errno == EADDRINUSE)
            error_set(
                err, ERR_CONFLICT,
                "%s is already in use; stop the program that listens there, or choose another "
                "port with %s",
                address, flag);
        else
            error_set(err, ERR_INVALID, "cannot listen on %s: %s; choose another with %s", address,
                      strerror(errno), flag);
        fd_release(&fd);
    }
    freeaddrinfo(found);
    return fd;
}
