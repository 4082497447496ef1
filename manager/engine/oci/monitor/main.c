/* See manager/engine/oci/monitor.h. */
#include <fcntl.h>
#include <getopt.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/wire/base.h"
#include "manager/engine/oci/cgroup.h"
#include "manager/engine/oci/monitor.h"
#include "manager/engine/oci/monitor/runtime.h"
#include "manager/engine/oci/tree.h"

enum { START_TIMEOUT_S = 60, REQUEST_WAIT_MS = 1000 };

/* The runtime exits once the container has started, and leaves the guest to us. */
static struct {
    pid_t runtime, guest; /* each is 0 while it is not there */
    bool is_doomed, has_ended;
    int status;
} container;

static bool orders_parse(int argc, char **argv, struct orders *orders)
{
    static const struct option known[] = {{"join", no_argument, NULL, 'j'},
                                          {"overlay", required_argument, NULL, 'o'},
                                          {"discard", required_argument, NULL, 'd'},
                                          {0}};

    for (int flag = 0; flag != -1; flag = getopt_long(argc, argv, "+", known, NULL)) {
        if (flag == '?')
            return false;
        orders->joins |= flag == 'j';
        orders->overlay = flag == 'o' ? optarg : orders->overlay;
        orders->discard = flag == 'd' ? optarg : orders->discard;
    }
    orders->cgroup = argv[optind];
    orders->runtime = argv + optind + 1;
    return argc - optind >= 2;
}

static pid_t guest_pid_read(void)
{
    scoped_fd fd = open(PID_FILE, O_RDONLY | O_CLOEXEC);
    char text[16] = "";

    return fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? (pid_t)strtol(text, NULL, 10) : 0;
}

/* Until the runtime has said which child is the guest, it reaps no other. */
static void children_reap(void)
{
    int status;

    if (container.runtime && waitpid(container.runtime, &status, WNOHANG) > 0) {
        alarm(0);
        container.runtime = 0;
        container.guest = status == 0 ? guest_pid_read() : 0;
        container.has_ended = container.guest <= 1;
        container.status = status ? status : W_EXITCODE(1, 0);
    }
    while (!container.runtime && !container.has_ended) {
        pid_t pid = waitpid(-1, &status, WNOHANG);
        if (pid == 0)
            return;
        container.has_ended = pid < 0 || pid == container.guest;
        container.status = pid == container.guest ? status : container.status;
    }
}

static void signal_take(int signals)
{
    struct signalfd_siginfo info;

    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    if (info.ssi_signo == SIGALRM && container.runtime) {
        fprintf(stderr, "the runtime did not start it within %d s\n", START_TIMEOUT_S);
        kill(container.runtime, SIGKILL);
    }
    container.is_doomed |= info.ssi_signo == SIGTERM;
    children_reap();
}

static void caller_serve(void)
{
    struct pollfd caller = {.fd = accept(MONITOR_CONTROL, NULL, NULL), .events = POLLIN};
    char request = 0;

    if (caller.fd < 0)
        return;
    if (poll(&caller, 1, REQUEST_WAIT_MS) == 1 && read(caller.fd, &request, 1) == 1 &&
        request == MONITOR_CONNECT)
        control_send_channel(caller.fd);
    if (request == MONITOR_KILL)
        container.is_doomed = true; /* its connection stays open until we exit */
    else
        close(caller.fd);
}

static void container_watch(int signals)
{
    while (!container.has_ended) {
        struct pollfd waits[] = {{.fd = signals, .events = POLLIN},
                                 {.fd = MONITOR_CONTROL, .events = POLLIN}};
        if (container.is_doomed && container.guest)
            kill(container.guest, SIGKILL);
        poll(waits, COUNT_OF(waits), -1);
        if (waits[0].revents)
            signal_take(signals);
        if (waits[1].revents)
            caller_serve();
    }
}

static void ending_record(const char *cgroup)
{
    struct ending ending = {.kind = ENDING_EXITED, .exit_code = WEXITSTATUS(container.status)};

    if (WIFSIGNALED(container.status) && WTERMSIG(container.status) != SIGKILL)
        ending.exit_code = 128 + WTERMSIG(container.status);
    else if (WIFSIGNALED(container.status))
        ending.kind = !container.is_doomed && cgroup_oom_kills(cgroup) > 0 ? ENDING_OUT_OF_MEMORY
                                                                           : ENDING_KILLED;
    if (pread(STDERR_FILENO, ending.errors, sizeof ending.errors - 1, 0) < 0)
        ending.errors[0] = '\0';
    ending_write(&ending);
}

/* What fails here is tried again by the daemon, which can say why. */
static void container_clear(const struct orders *orders)
{
    struct error ignored;

    ending_record(orders->cgroup);
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    if (cgroup_destroy(orders->cgroup, &ignored) && orders->discard)
        tree_remove(AT_FDCWD, orders->discard);
    close(MONITOR_IMAGE); /* before whoever waits for our exit can see it */
    close(MONITOR_VOLUME);
}

/* What the daemon ignores would be ignored in the container. libc's own call will not restore the
 * two signals that its posix_spawn() leaves ignored. */
static void signals_restore(void)
{
    const uint64_t by_default[4] = {0};

    for (int number = 1; number < NSIG; number++)
        syscall(SYS_rt_sigaction, number, by_default, NULL, sizeof(uint64_t));
}

static int signals_open(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGALRM);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* In memory, so that what the guest writes there counts against its own limit. */
static bool errors_capture(void)
{
    scoped_fd file = memfd_create("errors", 0);

    return file >= 0 && dup2(file, STDERR_FILENO) >= 0;
}

int main(int argc, char **argv)
{
    struct orders orders = {0};

    if (!orders_parse(argc, argv, &orders)) {
        fputs("paddock-monitor is started only by paddockd.\n", stderr);
        return 2;
    }
    closefrom(MONITOR_FD_COUNT);
    umask(022);
    signals_restore();
    int signals = signals_open();
    pid_t monitor = signals >= 0 && errors_capture() ? fork() : -1;
    if (monitor != 0)
        return monitor < 0;

    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    container.runtime = fork();
    if (container.runtime == 0)
        runtime_become(&orders);
    if (container.runtime < 0) {
        perror("cannot start the runtime");
        container.status = W_EXITCODE(1, 0);
    } else {
        alarm(START_TIMEOUT_S);
        container_watch(signals);
    }
    container_clear(&orders);
    return 0;
}
