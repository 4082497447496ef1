#include "images/guest/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "images/guest/guest.h"
#include "images/guest/listener.h"
#include "images/guest/usage.h"

/* One direction. It reads again only when it has written all that it read. */
struct flow {
    int from, to;
    size_t start, end;
    char bytes[128 * 1024];
};

static struct pollfd flow_wait(const struct flow *flow)
{
    return flow->start < flow->end ? (struct pollfd){.fd = flow->to, .events = POLLOUT}
                                   : (struct pollfd){.fd = flow->from, .events = POLLIN};
}

/* False once one of its ends has closed. */
static bool flow_advance(struct flow *flow)
{
    if (flow->start == flow->end) {
        ssize_t size = read(flow->from, flow->bytes, sizeof flow->bytes);
        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        flow->start = 0;
        flow->end = (size_t)size;
    }
    ssize_t count = write(flow->to, flow->bytes + flow->start, flow->end - flow->start);

    flow->start += (size_t)MAX(count, 0);
    return count >= 0 || errno == EAGAIN;
}

static void relay_run(int guest)
{
    static struct flow flows[2];

    flows[0].from = STDIN_FILENO;
    flows[0].to = guest;
    flows[1].from = guest;
    flows[1].to = STDOUT_FILENO;
    evutil_make_socket_nonblocking(STDIN_FILENO);
    evutil_make_socket_nonblocking(STDOUT_FILENO);
    evutil_make_socket_nonblocking(guest);
    for (bool is_open = true; is_open;) {
        struct pollfd waits[] = {flow_wait(&flows[0]), flow_wait(&flows[1])};
        is_open = poll(waits, COUNT_OF(waits), -1) >= 0 || errno == EINTR;
        for (size_t i = 0; i < COUNT_OF(flows) && is_open; i++)
            is_open = !waits[i].revents || flow_advance(&flows[i]);
    }
}

/* Why it could not connect; or NULL. */
static const char *guest_join(int guest)
{
    struct sockaddr_un address = LISTENER_ADDRESS;
    uint8_t challenge[LISTENER_CHALLENGE_SIZE];
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (prctl(PR_GET_DUMPABLE) == 1)
        return "user code could open this process's descriptors; run /opt/paddock/bin/connect as "
               "the sandbox's user, on a host whose fs.suid_dumpable is not 1";
    if (connect(guest, (struct sockaddr *)&address, sizeof address) != 0 ||
        getsockopt(guest, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return strerror(errno);
    if (peer.pid != 1)
        return "what listens is not PID 1";
    if (recv(guest, challenge, sizeof challenge, MSG_WAITALL) != sizeof challenge ||
        write(guest, challenge, sizeof challenge) != sizeof challenge ||
        recv(guest, challenge, 1, 0) != 1)
        return "it accepts only a process that the engine started";
    return NULL;
}

int relay_main(int argc, char **argv)
{
    bool announces = argc == 2 && equal(argv[1], "--announce");

    if (argc == 2 && equal(argv[1], "--cpu"))
        return printf("%lld\n", (long long)usage_cpu_us()) < 0;
    if (argc > 1 && !announces) {
        fputs("usage: " RELAY_NAME " [--announce | --cpu]\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    scoped_fd guest = socket(AF_UNIX, SOCK_STREAM, 0);
    const char *problem = guest < 0 ? strerror(errno) : guest_join(guest);

    if (problem) {
        fprintf(stderr, "cannot connect to the guest: %s\n", problem);
        return 1;
    }
    if (announces)
        fputs("connected\n", stderr);
    relay_run(guest);
    return 0;
}
