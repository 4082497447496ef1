#include "images/guest/listener.h"

#include <fcntl.h>
#include <sys/random.h>

#include "images/guest/channel.h"
#include "images/guest/processes.h"
#include "images/guest/user_socket.h"

/* A flood of callers must leave the loop time for its other work. */
enum { MOST_ACCEPTS_A_TURN = 16 };

/* The newest caller that seemed to come from outside, until it answers. Its pid alone proves too
 * little: the caller may have ended since, and left its socket to a cell and its pid to another. */
static struct {
    struct event *answer; /* NULL if there is no such caller */
    pid_t pid;
    int process; /* its folder in /proc, which does not pass to a later owner of the pid */
    uint8_t challenge[LISTENER_CHALLENGE_SIZE];
} caller = {.process = -1};

static void caller_refuse(void)
{
    user_socket_watch_close(&caller.answer);
    fd_release(&caller.process);
}

/* Whether the challenge came back from the very process that was checked. It only peeks, so that
 * any descriptors which came along are closed by user_socket_close(). */
static bool answer_is_right(int fd)
{
    uint8_t answer[LISTENER_CHALLENGE_SIZE];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_iov = &(struct iovec){answer, sizeof answer},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct ucred sender;

    if (recvmsg(fd, &message, MSG_PEEK) != sizeof answer || (message.msg_flags & MSG_CTRUNC))
        return false;
    const struct cmsghdr *stamp = CMSG_FIRSTHDR(&message);
    if (!stamp || stamp->cmsg_type != SCM_CREDENTIALS)
        return false;
    memcpy(&sender, CMSG_DATA(stamp), sizeof sender);
    return sender.pid == caller.pid && memcmp(answer, caller.challenge, sizeof answer) == 0 &&
           faccessat(caller.process, "stat", F_OK, 0) == 0;
}

static void answer_ready(evutil_socket_t fd, short what, void *arg)
{
    uint8_t answer[LISTENER_CHALLENGE_SIZE];
    bool is_accepted = answer_is_right(fd) && read(fd, answer, sizeof answer) == sizeof answer;
    int output = is_accepted ? fcntl(fd, F_DUPFD_CLOEXEC, 0) : -1;

    if (output < 0 || write(output, "", 1) != 1) {
        fd_release(&output);
        caller_refuse();
        return;
    }
    fd_release(&caller.process);
    channel_connect(watch_release(&caller.answer), output);
}

/* Takes `fd` if its peer comes from outside. */
static bool caller_challenge(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    int process = process_open_visitor(peer.pid);
    if (process < 0)
        return false;
    caller_refuse();
    caller.pid = peer.pid;
    caller.process = process;
    caller.answer = watch_open(fd, answer_ready, NULL);
    if (setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) != 0 ||
        getrandom(caller.challenge, sizeof caller.challenge, 0) != sizeof caller.challenge ||
        write(fd, caller.challenge, sizeof caller.challenge) != sizeof caller.challenge)
        caller_refuse();
    return true;
}

static void callers_accept(evutil_socket_t listener, short what, void *arg)
{
    for (int count = 0; count < MOST_ACCEPTS_A_TURN; count++) {
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0)
            return;
        if (!caller_challenge(fd))
            user_socket_close(fd);
    }
}

bool listener_start(void)
{
    enum { BACKLOG = 64 };
    struct sockaddr_un address = LISTENER_ADDRESS;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    return fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           listen(fd, BACKLOG) == 0 && watch_open(fd, callers_accept, NULL);
}
