#include "images/guest/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "common/wire/folders.h"
#include "images/guest/disk.h"
#include "images/guest/filter.h"
#include "images/guest/freezer.h"
#include "images/guest/network_guard.h"
#include "images/guest/pod.h"

enum {
    REPORT_FD = 4,
    MOST_FDS = 4096,      /* more than the guest ever has open */
    USER_NICENESS = 10,   /* so that the guest answers while user code takes all the CPU */
    SPAWN_WAIT_MS = 5000, /* user code can stop a keeper before it reports */
};

struct exit_report {
    pid_t pid;
    struct child_exit exit;
};

static struct pid_set keepers;

_Noreturn static void fail_to_run(const char *subject)
{
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", subject, strerror(errno));
    _exit(127);
}

_Noreturn static void program_run(const struct child_spec *spec)
{
    const char *name;
    json_t *value;
    sigset_t none;

    if (!spec->leads_no_group)
        setsid();
    if (spec->terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    disk_limit_self();
    if (!filter_apply(spec->is_own_keeper))
        fail_to_run("the system call filter");
    /* A process that is not dumpable does not own its files in /proc. */
    prctl(PR_SET_DUMPABLE, 1);
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    dprintf(score, "1000");
    setpriority(PRIO_PROCESS, 0, USER_NICENESS);

    for (size_t i = 0; i < COUNT_OF(spec->env); i++) {
        json_object_foreach(spec->env[i], name, value) {
            if (json_is_string(value))
                setenv(name, json_string_value(value), 1);
        }
    }
    signal(SIGPIPE, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (conventional_folder_of(spec->folder))
        setenv("PWD", spec->folder, 1); /* so that a shell calls it by the name that was given */
    if (chdir(spec->folder) == 0)
        execvp(spec->argv[0], (char *const *)spec->argv);
    fail_to_run(spec->argv[0]);
}

/* Leaves only the program's descriptors and the report pipe open, at their places. */
static void descriptors_arrange(const struct child_spec *spec, int report_fd)
{
    int moved[REPORT_FD + 1];

    for (int i = 0; i <= REPORT_FD; i++) {
        int fd = i == REPORT_FD ? report_fd : spec->fds[i];
        moved[i] = fd < 0 ? -1 : fcntl(fd, F_DUPFD, REPORT_FD + 1);
    }
    for (int i = 0; i <= REPORT_FD; i++) {
        if (moved[i] < 0 || dup3(moved[i], i, i == REPORT_FD ? O_CLOEXEC : 0) < 0)
            close(i);
    }
    if (close_range(REPORT_FD + 1, ~0U, 0) != 0) {
        for (int fd = REPORT_FD + 1; fd < MOST_FDS; fd++)
            close(fd);
    }
}

static void keeper_report(const void *report, size_t size)
{
    if (write(REPORT_FD, report, size) < 0)
        close(REPORT_FD); /* the guest has forgotten us; the reaping goes on */
}

static int64_t microseconds(struct timeval time)
{
    return time.tv_sec * 1000000 + time.tv_usec;
}

struct child_exit child_exit_of(int status, const struct rusage *usage)
{
    return (struct child_exit){.code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                               .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
                               .peak_kb = usage->ru_maxrss,
                               .cpu_us =
                                   microseconds(usage->ru_utime) + microseconds(usage->ru_stime)};
}

/* As fork() returns. */
static pid_t program_fork(const struct child_spec *spec)
{
    pid_t self = getpid();

    if (!spec->is_own_keeper)
        return fork();
    keeper_report(&self, sizeof self);
    return 0;
}

/* Reports the program's pid, then its exit, and leaves when nothing is left below. */
_Noreturn static void keeper_run(const struct child_spec *spec, int report_fd)
{
    struct rusage usage;
    sigset_t all;
    int status;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int guard_error = network_guard_enter() ? 0 : MAX(errno, EPERM);
    descriptors_arrange(spec, report_fd);
    if (spec->leads_no_group)
        setsid();

    pid_t program = pod_limit_self() ? program_fork(spec) : -1;
    if (program == 0 && guard_error) {
        errno = guard_error;
        fail_to_run("the network guard");
    }
    if (program == 0)
        program_run(spec);
    for (int fd = 0; fd < REPORT_FD; fd++)
        close(fd);
    keeper_report(&program, sizeof program);

    for (;;) {
        pid_t pid = wait4(-1, &status, __WALL, &usage);
        if (pid < 0 && errno != EINTR)
            _exit(0);
        if (pid < 0 || (pid != program && !spec->has_heirs))
            continue;
        struct exit_report report = {pid, child_exit_of(status, &usage)};
        keeper_report(&report, sizeof report);
    }
}

static void report_read(evutil_socket_t fd, short what, void *arg)
{
    struct child *child = arg;
    struct exit_report report;
    ssize_t count = read(fd, &report, sizeof report);
    bool has_keeper = count == sizeof report;

    if (count < 0 && errno == EAGAIN)
        return;
    if (!has_keeper) /* it was killed, so the program will be */
        report = (struct exit_report){child->pid, {.code = -1, .signal = SIGKILL}};
    if (!has_keeper || report.pid == child->heir)
        child_disown_heir(child);
    if (!has_keeper || !child->has_heirs)
        watch_close(&child->reports);
    if (report.pid == child->pid)
        child->exited(&report.exit, child->arg);
}

struct child *child_spawn(const struct child_spec *spec, child_exited_fn *exited, void *arg)
{
    int reports[2];
    pid_t pid = -1;

    if (pipe2(reports, O_CLOEXEC) != 0)
        return NULL;
    disk_work_begins();
    pid_t keeper = fork();
    if (keeper == 0)
        keeper_run(spec, reports[1]);
    close(reports[1]);

    struct pollfd report = {.fd = reports[0], .events = POLLIN};
    if (keeper < 0 || poll(&report, 1, SPAWN_WAIT_MS) != 1 ||
        read(reports[0], &pid, sizeof pid) != sizeof pid || pid < 0) {
        close(reports[0]);
        processes_kill_strays(&keepers);
        errno = EAGAIN;
        return NULL;
    }
    pid_set_add(&keepers, keeper);

    struct child *child = xcalloc(1, sizeof *child);
    *child = (struct child){
        .pid = pid, .keeper = keeper, .has_heirs = spec->has_heirs, .exited = exited, .arg = arg};
    if (spec->is_own_keeper)
        close(reports[0]);
    else
        child->reports = watch_open(reports[0], report_read, child);
    return child;
}

void child_kill(const struct child *child, const struct pid_set *spared)
{
    if (!pid_set_has(&keepers, child->keeper))
        return;
    processes_kill(child->keeper, spared);
    kill(child->keeper, SIGCONT); /* a stopped keeper would never report */
}

bool child_name_heir(struct child *child, pid_t pid)
{
    if (pid <= 1 || pid == child->pid || pid == child->heir || process_parent(pid) != child->keeper)
        return false;
    child_kill_heir(child);
    child->heir = pid;
    process_shelter(pid);
    return true;
}

pid_t child_disown_heir(struct child *child)
{
    pid_t heir = child->heir;

    process_unshelter(heir);
    child->heir = 0;
    return heir;
}

void child_kill_heir(struct child *child)
{
    if (child->heir)
        kill(child_disown_heir(child), SIGKILL);
}

void child_free(struct child *child)
{
    if (!child)
        return;
    child_kill_heir(child);
    watch_close(&child->reports);
    free(child);
}

static void children_reap(evutil_socket_t fd, short what, void *arg)
{
    struct signalfd_siginfo info;
    bool keeper_killed = false;
    int status;

    if (read(fd, &info, sizeof info) < 0)
        return;
    for (;;) {
        pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
        if (pid <= 0)
            break;
        if (WIFSTOPPED(status)) {
            freezer_note_stop(pid);
            continue;
        }
        keeper_killed |= pid_set_has(&keepers, pid) && WIFSIGNALED(status);
        pid_set_remove(&keepers, pid);
    }
    if (keeper_killed)
        processes_kill_strays(&keepers);
}

/* User code can send PID 1 only the signals that it handles or blocks, so this blocks just one. */
bool children_start(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return fd >= 0 && watch_open(fd, children_reap, NULL);
}
