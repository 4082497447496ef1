#include "images/guest/kernel.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "images/guest/pause.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"
#include "images/guest/user_socket.h"
#include "images/snapshot/restore.h"

enum { SMALL_READ = 4096, LARGE_READ = 48 * 1024, MOST_SMALL_READS = 32 };
/* A loop that prints can fill its pipe in under a millisecond, and would then wait for us. So this
 * is a timerfd: libevent's own timers go by the clock's ticks, which are several. */
enum { SHORTEST_GATHER_US = 400, LONGEST_GATHER_US = 3200 };
enum { MESSAGE_HEADER_SIZE = 5, LARGEST_REPORT = 128 * 1024 };
enum { TAKE_OVER_SIGNAL = SIGUSR1, LONGEST_TAKEOVER_MS = 10000 };

static char scratch[64 * 1024];

static ssize_t output_read(struct kernel *kernel, int index)
{
    ssize_t count = read(event_get_fd(kernel->outputs[index]), scratch, sizeof scratch);

    if (count > 0)
        kernel->handler->output(index ? FRAME_STDERR : FRAME_DATA, scratch, (size_t)count,
                                kernel->arg);
    else if (count == 0)
        watch_close(&kernel->outputs[index]);
    return count;
}

/* A time of 0 stops the timer. */
static void gathering_start(struct kernel *kernel, int64_t us)
{
    kernel->gather_us = us;
    timerfd_settime(event_get_fd(kernel->gathering), 0,
                    &(struct itimerspec){.it_value.tv_nsec = us * 1000}, NULL);
}

static void output_ready(evutil_socket_t fd, short what, void *arg)
{
    struct kernel *kernel = arg;
    int index = kernel->outputs[1] && fd == event_get_fd(kernel->outputs[1]);
    ssize_t count = output_read(kernel, index);

    /* A loop that prints would otherwise cost a frame, and five wake-ups, for every line. */
    if (count <= 0 || count >= SMALL_READ)
        return;
    kernel->small_reads++;
    if (kernel->small_reads > MOST_SMALL_READS) {
        event_del(kernel->outputs[index]);
        if (!kernel->gather_us)
            gathering_start(kernel, SHORTEST_GATHER_US);
    }
}

/* An output is gathered for as long as it goes on, unless it comes too fast for that. */
static void gathering_ended(evutil_socket_t fd, short what, void *arg)
{
    struct kernel *kernel = arg;
    ssize_t most = 0;

    for (int index = 0; index < 2; index++) {
        if (!kernel->outputs[index] || event_pending(kernel->outputs[index], EV_READ, NULL))
            continue;
        ssize_t count = output_read(kernel, index);
        if (count > 0 && count < LARGE_READ)
            most = MAX(most, count);
        else if (kernel->outputs[index])
            event_add(kernel->outputs[index], NULL);
    }
    int64_t longer_us = MIN(2 * kernel->gather_us, LONGEST_GATHER_US);

    gathering_start(kernel, most == 0 ? 0 : most < SMALL_READ ? longer_us : SHORTEST_GATHER_US);
}

void kernel_drain_outputs(struct kernel *kernel)
{
    for (int index = 0; index < 2; index++) {
        int pending = 0;
        if (kernel->outputs[index])
            ioctl(event_get_fd(kernel->outputs[index]), FIONREAD, &pending);
        for (ssize_t count = 1; pending > 0 && count > 0; pending -= (int)count)
            count = output_read(kernel, index);
    }
}

static bool message_deliver(struct kernel *kernel, enum kernel_message kind, const char *body,
                            size_t size)
{
    if (!kernel->is_taking_over)
        return kernel->handler->message(kind, body, size, kernel->arg);
    if (kind != KERNEL_READY || !child_disown_heir(kernel->child))
        return false;
    kernel->is_taking_over = false;
    kernel->handler->rolled_back(&kernel->exit, kernel->arg);
    kernel->garbled = false;
    return true;
}

/* Delivers every whole message. False if one is not acceptable. */
static bool messages_deliver(struct kernel *kernel)
{
    uint8_t header[MESSAGE_HEADER_SIZE];

    while (evbuffer_copyout(kernel->received, header, sizeof header) == sizeof header) {
        int64_t size = wire_get_u32(header + 1);
        int64_t results_limit = json_get_integer(lease_terms(), "results_limit", 0);
        if (!header[0] || !strchr("RSDFB", header[0]) ||
            size > (header[0] == KERNEL_RESULT ? results_limit : 0) + LARGEST_REPORT)
            return false;
        if (evbuffer_get_length(kernel->received) < sizeof header + (size_t)size)
            break;

        const uint8_t *message = evbuffer_pullup(kernel->received, (ssize_t)sizeof header + size);
        kernel_drain_outputs(kernel);
        if (!message_deliver(kernel, header[0], (const char *)message + sizeof header,
                             (size_t)size))
            return false;
        evbuffer_drain(kernel->received, sizeof header + (size_t)size);
    }
    return true;
}

static ssize_t control_read(struct kernel *kernel)
{
    ssize_t count = user_socket_read(event_get_fd(kernel->control), scratch, sizeof scratch);

    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count > 0 && kernel->garbled && !kernel->is_taking_over)
        return count;
    if (count > 0) {
        evbuffer_add(kernel->received, scratch, (size_t)count);
        if (messages_deliver(kernel))
            return count;
        kernel->garbled = true;
        child_kill(kernel->child, NULL);
        if (kernel->child->heir && !kernel->is_taking_over)
            return count; /* the standby needs the socket */
    }
    /* After an end of file the exit follows, or else the cell's timeout does. */
    event_del(kernel->writable);
    user_socket_watch_close(&kernel->control);
    return 0;
}

static void control_ready(evutil_socket_t fd, short what, void *arg)
{
    control_read(arg);
}

static void control_flush(evutil_socket_t fd, short what, void *arg)
{
    struct kernel *kernel = arg;

    if (evbuffer_write(kernel->unsent, fd) < 0 && errno != EAGAIN)
        evbuffer_drain(kernel->unsent, SIZE_MAX);
    if (evbuffer_get_length(kernel->unsent) > 0)
        event_add(kernel->writable, NULL);
}

void kernel_send(struct kernel *kernel, enum kernel_message kind, const json_t *body)
{
    scoped_free char *text = body ? json_dumps(body, JSON_COMPACT) : xstrdup("");
    uint8_t header[MESSAGE_HEADER_SIZE] = {(uint8_t)kind};

    kernel->small_reads = 0;
    if (!kernel->control || kernel->is_taking_over || !text)
        return;
    wire_put_u32(header + 1, (uint32_t)strlen(text));
    evbuffer_add(kernel->unsent, header, sizeof header);
    evbuffer_add(kernel->unsent, text, strlen(text));
    control_flush(event_get_fd(kernel->control), EV_WRITE, kernel);
}

/* Reads what is in the socket now, and no more. */
static void control_drain(struct kernel *kernel)
{
    int pending = 0;

    if (kernel->control)
        ioctl(event_get_fd(kernel->control), FIONREAD, &pending);
    for (ssize_t count = 1; pending > 0 && count > 0; pending -= (int)count)
        count = control_read(kernel);
}

static void takeover_begin(struct kernel *kernel)
{
    struct child *child = kernel->child;

    event_del(kernel->writable);
    evbuffer_drain(kernel->received, SIZE_MAX);
    evbuffer_drain(kernel->unsent, SIZE_MAX);
    kernel->is_taking_over = true;
    child->pid = child->heir;
    process_set_kill_order(child->pid, KILL_FIRST);
    kill(child->pid, TAKE_OVER_SIGNAL);
    alarm_start(kernel->takeover_deadline, LONGEST_TAKEOVER_MS);
}

static void takeover_overdue(void *arg)
{
    struct kernel *kernel = arg;

    if (kernel->is_taking_over)
        child_kill_heir(kernel->child);
}

static void kernel_exited(const struct child_exit *exit, void *arg)
{
    struct kernel *kernel = arg;

    control_drain(kernel); /* its last words may name a standby, or make one stale */
    child_kill(kernel->child, NULL);
    control_drain(kernel);
    kernel_drain_outputs(kernel);
    if (!kernel->is_taking_over)
        kernel->exit = *exit;
    if (kernel->child->heir && kernel->control)
        takeover_begin(kernel);
    else
        kernel->handler->exited(&kernel->exit, kernel->arg);
}

/* The caller frees the array alone. A restore falls back on the plain command that follows it. */
static const char **command_for(const struct language *language)
{
    const char *snapshot = language_snapshot(language);
    const char *restore[] = {"/opt/paddock/bin/guest", RESTORE_FLAG, snapshot};
    size_t start = snapshot ? COUNT_OF(restore) : 0, count = json_array_size(language->command);
    const char **argv = xcalloc(start + count + 1, sizeof *argv);

    memcpy(argv, restore, start * sizeof *argv);
    for (size_t i = 0; i < count; i++)
        argv[start + i] = json_string_value(json_array_get(language->command, i));
    return argv;
}

struct kernel *kernel_spawn(const struct language *language, const char *folder,
                            const struct kernel_handler *handler, void *arg)
{
    json_t *session_env = json_object_get(lease_terms(), "env");
    scoped_free const char **argv = command_for(language);
    struct kernel *kernel = xcalloc(1, sizeof *kernel);
    int out[2] = {-1, -1}, err[2] = {-1, -1}, control[2] = {-1, -1};
    scoped_fd nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    scoped_fd timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);

    kernel->oom_kills = usage_oom_kills();
    if (timer >= 0 && pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0 &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) == 0) {
        struct child_spec spec = {
            .argv = argv,
            .env = {language_needs_session_environment(language) ? session_env : NULL},
            .folder = access(folder, X_OK) == 0 ? folder : WORKSPACE,
            .fds = {nothing, out[1], err[1], control[1]},
            .has_heirs = true};
        kernel->child = child_spawn(&spec, kernel_exited, kernel);
    }
    int cause = errno;
    for (int end = kernel->child ? 1 : 0; end < 2; end++) {
        fd_release(&out[end]);
        fd_release(&err[end]);
        fd_release(&control[end]);
    }
    if (!kernel->child) {
        free(kernel);
        errno = cause;
        return NULL;
    }
    kernel->handler = handler;
    kernel->arg = arg;
    kernel->outputs[0] = watch_open(out[0], output_ready, kernel);
    kernel->outputs[1] = watch_open(err[0], output_ready, kernel);
    kernel->control = watch_open(control[0], control_ready, kernel);
    kernel->writable = event_new(loop, control[0], EV_WRITE, control_flush, kernel);
    kernel->gathering = watch_open(timer, gathering_ended, kernel);
    timer = -1;
    kernel->takeover_deadline = alarm_new(takeover_overdue, kernel);
    kernel->received = evbuffer_new();
    kernel->unsent = evbuffer_new();
    return kernel;
}

void kernel_free(struct kernel *kernel)
{
    if (!kernel)
        return;
    event_free(kernel->writable);
    watch_close(&kernel->gathering);
    alarm_free(kernel->takeover_deadline);
    user_socket_watch_close(&kernel->control);
    watch_close(&kernel->outputs[0]);
    watch_close(&kernel->outputs[1]);
    evbuffer_free(kernel->received);
    evbuffer_free(kernel->unsent);
    child_free(kernel->child);
    free(kernel);
}
