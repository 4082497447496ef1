#include "images/guest/pod.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "images/guest/guest.h"

static struct limit {
    const char *variable;
    int resource;
    rlim_t value; /* 0 if none is given */
} limits[] = {{"PADDOCK_PROCESS_LIMIT", RLIMIT_NPROC, 0}, {"PADDOCK_OPEN_FILES", RLIMIT_NOFILE, 0}};

static bool shields_visitors;

bool is_in_pod(void)
{
    return limits[0].value > 0;
}

bool pod_shields_visitors(void)
{
    return shields_visitors;
}

/* The guest takes all that it is allowed, so that it has room when user code has none. */
static bool limit_read(struct limit *limit)
{
    const char *text = getenv(limit->variable);
    struct rlimit own = {0};
    char *end;

    if (!text)
        return true;
    long long value = strtoll(text, &end, 10);
    getrlimit(limit->resource, &own);
    if (*end || value < 1 || (rlim_t)value > own.rlim_max) {
        fprintf(stderr,
                "%s is \"%.40s\", but must be from 1 to %llu, the container runtime's own limit; "
                "correct it, or raise that\n",
                limit->variable, text, (unsigned long long)own.rlim_max);
        return false;
    }
    limit->value = (rlim_t)value;
    own.rlim_cur = own.rlim_max;
    setrlimit(limit->resource, &own);
    unsetenv(limit->variable);
    return true;
}

bool pod_limit_self(void)
{
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        struct rlimit both = {limits[i].value, limits[i].value};
        if (limits[i].value && setrlimit(limits[i].resource, &both) != 0)
            return false;
    }
    return true;
}

static void cluster_variables_drop(void)
{
    char **kept = environ;

    for (char **each = environ; *each; each++) {
        if (!starts_with(*each, "KUBERNETES_"))
            *kept++ = *each;
    }
    *kept = NULL;
}

/* A volume is root's, and Git refuses a repository in a folder of another user's. */
static void workspace_trust(void)
{
    struct stat status;

    if (stat(WORKSPACE, &status) == 0 && status.st_uid != getuid())
        setenv("GIT_CONFIG_PARAMETERS", "'safe.directory=" WORKSPACE "'", 0);
}

/* Landlock's scopes came with Linux 6.12, and are newer than some hosts' headers. Beside another
 * ruleset, one that does not grant moving files between folders forbids it. */
static bool signals_confine(void)
{
    enum { RIGHT_TO_MOVE = 1 << 13, SCOPE_OF_SIGNALS = 1 << 1 };
    const struct {
        uint64_t files, network, scopes;
    } restricted = {.files = RIGHT_TO_MOVE, .scopes = SCOPE_OF_SIGNALS};
    scoped_fd ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &restricted, sizeof restricted, 0);
    scoped_fd root = open("/", O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = RIGHT_TO_MOVE, .parent_fd = root};

    return ruleset >= 0 &&
           syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0 &&
           syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
}

/* Only a sender outside our namespace has no pid. The filter closes the ways to seem like one. */
static void termination_asked(evutil_socket_t fd, short what, void *arg)
{
    struct signalfd_siginfo info;

    if (read(fd, &info, sizeof info) == sizeof info && info.ssi_code == SI_USER && !info.ssi_pid)
        _exit(128 + SIGTERM);
}

static bool termination_watch(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    int fd = signalfd(-1, &signals, SFD_CLOEXEC);
    return fd >= 0 && watch_open(fd, termination_asked, NULL);
}

bool pod_start(void)
{
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        if (!limit_read(&limits[i]))
            return false;
    }
    if (!is_in_pod())
        return true;
    if (!termination_watch() || setrlimit(RLIMIT_CORE, &(struct rlimit){0}) != 0) {
        perror("the guest cannot start");
        return false;
    }
    cluster_variables_drop();
    workspace_trust();
    shields_visitors = signals_confine();
    return true;
}
