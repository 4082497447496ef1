#include "images/guest/network_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "images/guest/confinement.h"
#include "images/guest/filter.h"
#include "images/guest/guest.h"
#include "images/guest/small_file.h"

#define NETWORK_GUARD_VARIABLE "PADDOCK_GUARD_NETWORK"
#define LOOPBACK "lo"

enum { TRIAL_WAIT_MS = 10000 };
/* Linux 5.19: a signal no longer interrupts a call that the guest has begun to answer. */
enum { FILTER_WAITS_KILLABLY = 1 << 5 };

static struct {
    enum { GUARD_OFF, GUARD_BINDS, GUARD_REFUSES } mode;
    int inbox, outbox; /* each keeper sends its filter's listener from the one to the other */
    struct ifaddrs *interfaces;
} guard;

bool network_guard_is_asked_for(void)
{
    return equal(getenv(NETWORK_GUARD_VARIABLE), "1");
}

bool network_guard_lacks_loopback(void)
{
    return guard.mode == GUARD_REFUSES;
}

bool network_guard_bind(int fd)
{
    return guard.mode != GUARD_BINDS ||
           setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, LOOPBACK, sizeof LOOPBACK) == 0;
}

/* With an `error` of 0, Linux goes on with the call. */
static void call_answer(int listener, const struct seccomp_notif *call, int error)
{
    struct seccomp_notif_resp answer = {
        .id = call->id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};

    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static void socket_answer(int listener, const struct seccomp_notif *call)
{
    int type = (int)call->data.args[1], protocol = (int)call->data.args[2];

    if (protocol != 0 && protocol != IPPROTO_TCP) {
        call_answer(listener, call, EPROTONOSUPPORT);
        return;
    }
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | (type & SOCK_NONBLOCK), 0);
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (uint32_t)fd,
                                       .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0};

    if (fd < 0 || !network_guard_bind(fd) || ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0)
        call_answer(listener, call, MAX(errno, EPERM)); /* never 0 */
}

static bool is_own_address(struct in_addr address)
{
    for (const struct ifaddrs *each = guard.interfaces; each; each = each->ifa_next) {
        const struct sockaddr_in *own = (const struct sockaddr_in *)each->ifa_addr;
        if (own && own->sin_family == AF_INET && own->sin_addr.s_addr == address.s_addr)
            return true;
    }
    return address.s_addr == INADDR_ANY ||
           ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* A bound socket sends to any address through loopback, where nothing answers for two minutes. This
 * only spares the caller that wait, so it does not matter that the caller can change what we read.
 */
static void connect_answer(int listener, const struct seccomp_notif *call)
{
    struct sockaddr_in to;
    char path[40];

    snprintf(path, sizeof path, "/proc/%u/mem", call->pid);
    bool is_elsewhere = small_file_read_at(path, (int64_t)call->data.args[1], &to, sizeof to) &&
                        to.sin_family == AF_INET && !is_own_address(to.sin_addr);
    call_answer(listener, call, is_elsewhere ? ENETUNREACH : 0);
}

/* False once no process is left under that filter. Receiving would then block. */
static bool listener_serve(int listener, int wait_ms)
{
    struct pollfd state = {.fd = listener, .events = POLLIN};
    struct seccomp_notif call = {0};

    poll(&state, 1, wait_ms);
    if (!(state.revents & POLLIN) || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return !(state.revents & POLLHUP);
    if (call.data.nr == SYS_connect)
        connect_answer(listener, &call);
    else
        socket_answer(listener, &call);
    return true;
}

static void listener_ready(evutil_socket_t fd, short what, void *arg)
{
    struct event *watch = arg;

    if (!listener_serve(fd, 0))
        watch_close(&watch);
}

struct parcel {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr parcel_message(struct parcel *parcel)
{
    *parcel = (struct parcel){.data = {&parcel->byte, 1}};
    return (struct msghdr){.msg_iov = &parcel->data,
                           .msg_iovlen = 1,
                           .msg_control = parcel->control,
                           .msg_controllen = sizeof parcel->control};
}

/* It sends even a -1, as a message with no descriptor, since the trial waits for one. */
static bool listener_send(int listener)
{
    struct parcel parcel;
    struct msghdr message = parcel_message(&parcel);
    struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(sizeof listener), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};

    memcpy(parcel.control, &rights, sizeof rights);
    memcpy(parcel.control + CMSG_LEN(0), &listener, sizeof listener);
    if (listener < 0)
        message.msg_controllen = 0;
    return sendmsg(guard.outbox, &message, 0) == 1 && listener >= 0;
}

/* -1 if none came. */
static int listener_receive(void)
{
    struct parcel parcel;
    struct msghdr message = parcel_message(&parcel);
    int listener = -1;

    if (recvmsg(guard.inbox, &message, MSG_CMSG_CLOEXEC) == 1 && CMSG_FIRSTHDR(&message))
        memcpy(&listener, parcel.control + CMSG_LEN(0), sizeof listener);
    return listener;
}

static void inbox_ready(evutil_socket_t fd, short what, void *arg)
{
    int listener = listener_receive();

    if (listener >= 0)
        watch_open(listener, listener_ready, event_self_cbarg());
}

static int filter_load(unsigned flags)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                        filter_for_network(guard.mode == GUARD_BINDS));
}

bool network_guard_enter(void)
{
    if (guard.mode != GUARD_BINDS)
        return guard.mode == GUARD_OFF || filter_load(0) == 0;
    scoped_fd listener = filter_load(SECCOMP_FILTER_FLAG_NEW_LISTENER | FILTER_WAITS_KILLABLY);

    if (listener < 0)
        listener = filter_load(SECCOMP_FILTER_FLAG_NEW_LISTENER);
    return listener_send(listener);
}

static bool gets_socket_that_stays_bound(void)
{
    scoped_fd fd = network_guard_enter() ? socket(AF_INET, SOCK_STREAM, 0) : -1;
    char device[16] = "";
    socklen_t size = sizeof device;

    return fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "", 0) != 0 &&
           getsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, device, &size) == 0 &&
           equal(device, LOOPBACK);
}

/* No version tells what a runtime or a profile allows, so a child tries it. */
static bool binding_works(void)
{
    struct pollfd sent = {.fd = guard.inbox, .events = POLLIN};
    int status = -1;
    pid_t child = fork();

    if (child == 0)
        _exit(!gets_socket_that_stays_bound());
    if (child < 0)
        return false;
    int listener = poll(&sent, 1, TRIAL_WAIT_MS) == 1 ? listener_receive() : -1;
    if (listener >= 0)
        listener_serve(listener, TRIAL_WAIT_MS);
    fd_release(&listener);
    return waitpid(child, &status, 0) == child && status == 0;
}

bool network_guard_start(void)
{
    bool is_needed = network_guard_is_asked_for() && !confinement_has_only_loopback();
    int ends[2];

    unsetenv(NETWORK_GUARD_VARIABLE);
    if (!is_needed)
        return true;
    if (getifaddrs(&guard.interfaces) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    guard.inbox = ends[0];
    guard.outbox = ends[1];
    guard.mode = GUARD_BINDS;
    if (binding_works()) {
        setenv("PADDOCK_LOOPBACK", "tcp", 1); /* for paddock_site, and the kernels' advice */
        /* Or a server on "localhost" would take ::1. */
        setenv("NODE_OPTIONS", "--dns-result-order=ipv4first", 0);
        return watch_open(guard.inbox, inbox_ready, NULL);
    }
    guard.mode = GUARD_REFUSES;
    setenv("PADDOCK_LOOPBACK", "none", 1);
    return true;
}
