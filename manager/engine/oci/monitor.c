#include "manager/engine/oci/monitor.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/wire/base.h"

#define ENDING_FILE "ending"

enum { BACKLOG = 16, ANSWER_WAIT_MS = 5000 };

void ending_write(const struct ending *ending)
{
    scoped_fd fd = open(ENDING_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    dprintf(fd, "%d %d\n%s", ending->kind, ending->exit_code, ending->errors);
}

bool ending_read(const char *folder, struct ending *ending)
{
    scoped_free char *path = xasprintf("%s/" ENDING_FILE, folder);
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    char text[sizeof ending->errors + 32] = "", *rest;

    if (fd < 0 || read(fd, text, sizeof text - 1) <= 0)
        return false;
    ending->kind = (unsigned)strtoul(text, &rest, 10);
    ending->exit_code = (int)strtol(rest, &rest, 10);
    copy_text(ending->errors, sizeof ending->errors, rest + (*rest == '\n'));
    return true;
}

/* Through the folder's descriptor, since a socket's address has room for only 107 bytes. */
static int control_open(const char *folder, bool listens)
{
    scoped_fd place = open(folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const struct sockaddr *any = (const struct sockaddr *)&address;
    struct timeval wait = timeval_from_ms(ANSWER_WAIT_MS);
    int fd = place < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" CONTROL_SOCKET, place);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof wait);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
    if (listens ? bind(fd, any, sizeof address) != 0 || listen(fd, BACKLOG) != 0
                : connect(fd, any, sizeof address) != 0)
        fd_release(&fd);
    return fd;
}

int control_listen(const char *folder)
{
    return control_open(folder, true);
}

int control_dial(const char *folder)
{
    return control_open(folder, false);
}

/* One byte, with room for one descriptor. */
struct parcel {
    char byte;
    struct iovec bytes;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
};

static struct msghdr parcel_message(struct parcel *parcel)
{
    *parcel = (struct parcel){.bytes = {&parcel->byte, 1}};
    return (struct msghdr){.msg_iov = &parcel->bytes,
                           .msg_iovlen = 1,
                           .msg_control = parcel->control,
                           .msg_controllen = sizeof parcel->control};
}

void control_send_channel(int caller)
{
    struct parcel parcel;
    struct msghdr message = parcel_message(&parcel);
    struct cmsghdr *attached = (struct cmsghdr *)parcel.control;

    *attached = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(attached), &(int){MONITOR_CHANNEL}, sizeof(int));
    sendmsg(caller, &message, MSG_NOSIGNAL);
}

int control_fetch_channel(int control)
{
    struct parcel parcel;
    struct msghdr message = parcel_message(&parcel);
    int fd = -1;

    if (send(control, &(char){MONITOR_CONNECT}, 1, MSG_NOSIGNAL) != 1 ||
        recvmsg(control, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *attached = CMSG_FIRSTHDR(&message);
    if (attached)
        memcpy(&fd, CMSG_DATA(attached), sizeof fd);
    else
        errno = ECONNRESET;
    return fd;
}
