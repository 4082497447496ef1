/* Starting and ending user programs.
 *
 * Each runs under a keeper, a subreaper that waits for it. Whatever the program starts stays
 * below that keeper, even after setsid or a double fork, so one tree can be ended without
 * touching another. If user code kills a keeper, the guest kills what it kept. */
#pragma once

#include <sys/resource.h>

#include "images/guest/guest.h"
#include "images/guest/processes.h"

struct child_spec {
    const char *const *argv; /* argv[0] is looked up in PATH */
    json_t *env[2];          /* objects laid over the guest's environment in order; or NULL */
    const char *folder;
    int fds[4];          /* become 0 to 3; the last may be -1. The caller still owns them */
    bool terminal;       /* fds[0] becomes the controlling terminal */
    bool has_heirs;      /* see below */
    bool leads_no_group; /* as under a script, so that it may call setsid() or setpgid() */
    bool is_own_keeper;  /* it is ours, may hide as filter.h says, and has no exit reported */
};

struct child_exit {
    int code, signal;        /* `signal` is 0 after a normal exit */
    int64_t peak_kb, cpu_us; /* with the children that it waited for */
};

/* From what wait4() gives. */
struct child_exit child_exit_of(int status, const struct rusage *usage);

/* Runs once for the program, and once for each heir that takes its place, from the loop. The child
 * stays valid until it is freed. */
typedef void child_exited_fn(const struct child_exit *exit, void *arg);

struct child {
    pid_t pid, keeper;
    bool has_heirs;
    pid_t heir; /* 0 if there is none, or it has exited */
    struct event *reports;
    child_exited_fn *exited;
    void *arg;
};

bool children_start(void);

/* NULL, with errno set, on failure. A program that cannot be run exits with 127. */
struct child *child_spawn(const struct child_spec *spec, child_exited_fn *exited, void *arg);

/* Kills the program and all that it started, except what is in `spared`, which may be NULL. */
void child_kill(const struct child *child, const struct pid_set *spared);

/* An heir is another child of the keeper, which child_kill() spares. To have it take the place of
 * a program that has exited, set `pid` to it. False if `pid` is no such process. */
bool child_name_heir(struct child *child, pid_t pid);

/* Returns its pid, or 0. It is then a process like any other. */
pid_t child_disown_heir(struct child *child);
void child_kill_heir(struct child *child);

/* Forgets the child, and kills nothing but its heir. */
void child_free(struct child *child);
