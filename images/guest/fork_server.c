#include "images/guest/fork_server.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

#include "images/guest/filter.h"
#include "images/guest/inheritance.h"
#include "images/guest/program.h"
#include "images/guest/small_file.h"

enum { MOST_STARTS = 8 };

struct report {
    char letter;
    int value; /* a pid, or a status from wait4() */
    struct rusage usage;
};

static int starts;

static struct fork_server {
    enum fork_server_state state;
    const struct fork_server_handler *handler;
    json_t *env;
    struct child *child;
    struct event *socket;
    int output;               /* what it prints as it starts */
    pid_t fork;               /* the latest */
    struct inheritance first; /* of its first fork, which no case can have touched */
} server;

enum fork_server_state fork_server_state(void)
{
    return server.state;
}

bool fork_server_may_start(void)
{
    return starts < MOST_STARTS;
}

void fork_server_give_up(void)
{
    if (server.state == FORK_SERVER_NONE)
        return;
    if (server.state == FORK_SERVER_STARTING)
        starts = MOST_STARTS;
    watch_close(&server.socket);
    fd_release(&server.output);
    child_free(server.child);
    json_decref(server.env);
    server = (struct fork_server){0};
}

/* A warning at the start belongs in the output of every case. */
static bool has_started_well(void)
{
    scoped_free char *path = xasprintf("/proc/%d/mem", server.child->pid);
    scoped_fd memory = open(path, O_RDONLY | O_CLOEXEC);
    char byte;

    return memory < 0 && read(server.output, &byte, 1) <= 0;
}

static bool fork_note(pid_t pid)
{
    if (server.state == FORK_SERVER_STARTING &&
        !(has_started_well() && inheritance_read(pid, &server.first)))
        return false;
    server.fork = pid;
    return true;
}

static void socket_ready(evutil_socket_t fd, short what, void *arg)
{
    const struct fork_server_handler *handler = server.handler;
    enum fork_server_state was = server.state;
    struct child_exit exit = {.code = -1, .signal = SIGKILL};
    struct report report = {0};

    if (read(fd, &report, sizeof report) < 0 && errno == EAGAIN)
        return;
    if ((was == FORK_SERVER_STARTING || was == FORK_SERVER_FORKING) && report.letter == 'R' &&
        fork_note(report.value)) {
        server.state = FORK_SERVER_READY;
    } else if (was == FORK_SERVER_RUNNING && report.letter == 'X') {
        server.state = FORK_SERVER_REAPING;
        exit = child_exit_of(report.value, &report.usage);
    } else if (was == FORK_SERVER_REAPING && report.letter == 'E') {
        server.state = FORK_SERVER_EMPTY;
    } else {
        fork_server_give_up();
    }
    if (was == FORK_SERVER_RUNNING)
        handler->exited(&exit, NULL);
    else
        handler->changed();
}

void fork_server_start(const char *const *argv, json_t *env,
                       const struct fork_server_handler *handler)
{
    const struct sock_fprog *filter = filter_for_user();
    scoped_json *flag = json_pack("{s:s}", "PADDOCK_FORK_SERVER", "1");
    /* Of the same kinds as a case's, since the interpreter fits its streams to them. */
    scoped_fd input = sealed_file("stdin", "", 0);
    int output[2] = {-1, -1}, ends[2] = {-1, -1};
    struct child *child = NULL;

    if (input >= 0 && pipe2(output, O_CLOEXEC | O_NONBLOCK) == 0 &&
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 &&
        write(ends[0], filter->filter, filter->len * sizeof *filter->filter) > 0)
        child = child_spawn(&(struct child_spec){.argv = argv,
                                                 .env = {env, flag},
                                                 .folder = WORKSPACE,
                                                 .fds = {input, output[1], output[1], ends[1]},
                                                 .is_own_keeper = true},
                            NULL, NULL);
    fd_release(&output[1]);
    fd_release(&ends[1]);
    starts++;
    if (!child) {
        fd_release(&output[0]);
        fd_release(&ends[0]);
        return;
    }
    server = (struct fork_server){.state = FORK_SERVER_STARTING,
                                  .handler = handler,
                                  .env = json_incref(env),
                                  .child = child,
                                  .socket = watch_open(ends[0], socket_ready, NULL),
                                  .output = output[0]};
}

/* Every process but a visitor lies below a child of the guest's. */
bool fork_server_is_alone(void)
{
    char children[32], alone[sizeof children];

    if (server.state != FORK_SERVER_FORKING && server.state != FORK_SERVER_READY)
        return false;
    snprintf(alone, sizeof alone, "%d ", server.child->pid);
    return small_file_read("/proc/1/task/1/children", children, sizeof children) &&
           equal(children, alone);
}

bool fork_server_is_intact(const json_t *env)
{
    return server.state == FORK_SERVER_READY && json_equal(env, server.env) &&
           inheritance_is_same(server.fork, &server.first);
}

/* Each is ended by a NUL. */
static int arguments_file(const json_t *arguments)
{
    struct evbuffer *packed = evbuffer_new();
    const json_t *argument;
    size_t index;

    json_array_foreach(arguments, index, argument)
        evbuffer_add(packed, json_string_value(argument), json_string_length(argument) + 1);
    int fd = sealed_file("arguments", (const char *)evbuffer_pullup(packed, -1),
                         evbuffer_get_length(packed));
    evbuffer_free(packed);
    return fd;
}

bool fork_server_run(const int fds[3], const json_t *arguments)
{
    bool has_arguments = json_array_size(arguments) > 0;
    scoped_fd packed = has_arguments ? arguments_file(arguments) : -1;
    const int sent[] = {fds[0], fds[1], fds[2], packed};
    size_t size = has_arguments ? sizeof sent : sizeof sent - sizeof packed;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof sent)] = {0};
    struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    char letter = 'C';
    struct msghdr message = {.msg_iov = &(struct iovec){&letter, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_SPACE(size)};

    memcpy(control, &rights, sizeof rights);
    memcpy(control + CMSG_LEN(0), sent, size);
    if (sendmsg(event_get_fd(server.socket), &message, 0) != 1)
        return false;
    server.state = FORK_SERVER_RUNNING;
    return true;
}

void fork_server_kill_case(void)
{
    child_kill(server.child, NULL);
}

void fork_server_fork(void)
{
    server.state = FORK_SERVER_FORKING;
    if (write(event_get_fd(server.socket), "F", 1) != 1)
        fork_server_give_up();
}
