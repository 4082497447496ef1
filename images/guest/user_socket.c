#include "images/guest/user_socket.h"

#include <signal.h>
#include <sys/socket.h>

enum { MOST_DESCRIPTORS = 253 /* Linux's limit for one message */, LONGEST_CLOSE_US = 200 };

static void signal_ignore(int number)
{
}

/* Any signal ends the wait. PID 1 is open to this one only for as long as it has a handler. */
void user_socket_close(int fd)
{
    const struct timeval moment = {.tv_usec = LONGEST_CLOSE_US};
    struct sigaction before;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = signal_ignore}, &before);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = moment, .it_interval = moment}, NULL);
    close(fd);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigaction(SIGALRM, &before, NULL);
}

void user_socket_watch_close(struct event **watch)
{
    if (*watch)
        user_socket_close(watch_release(watch));
}

ssize_t user_socket_read(int fd, void *bytes, size_t size)
{
    int sent[MOST_DESCRIPTORS];
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof sent)];
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    ssize_t count = recvmsg(fd, &message, 0);
    const struct cmsghdr *rights = count < 0 ? NULL : CMSG_FIRSTHDR(&message);

    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        size_t length = MIN(rights->cmsg_len - CMSG_LEN(0), sizeof sent);
        memcpy(sent, CMSG_DATA(rights), length);
        for (size_t i = 0; i < length / sizeof *sent; i++)
            user_socket_close(sent[i]);
    }
    return count;
}
