#include "manager/engine/oci/syscalls.h"

#include <errno.h>
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/socket.h>

static const char allowed[] =
    /* Files */
    "access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat "
    "faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl fdatasync flock "
    "fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl lchown link linkat "
    "lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2 pipe pipe2 pread64 "
    "preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv rename "
    "renameat renameat2 rmdir sendfile splice stat statfs statx symlink symlinkat sync "
    "sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat utimes write writev "
    "fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr "
    "lremovexattr lsetxattr removexattr setxattr "
    /* Waiting */
    "epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 "
    "futex inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy "
    "io_getevents io_pgetevents io_setup io_submit pause poll ppoll pselect6 select "
    /* Memory */
    "brk madvise membarrier memfd_create mincore mlock mlock2 mlockall mmap mprotect mremap msync "
    "munlock munlockall munmap "
    /* Processes */
    "arch_prctl execve execveat exit exit_group fork get_robust_list getcpu getpgid getpgrp getpid "
    "getppid getpriority getrlimit getrusage getsid gettid ioprio_get ioprio_set pidfd_open prctl "
    "prlimit64 rseq sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr "
    "sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr "
    "sched_setparam sched_setscheduler sched_yield set_robust_list set_tid_address setpgid "
    "setpriority setrlimit setsid vfork wait4 waitid "
    /* For the guest, which pauses with it. Its own filter denies it to user code */
    "ptrace "
    /* Identity, and giving up more */
    "capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid "
    "setgid setgroups setregid setresgid setresuid setreuid setuid landlock_add_rule "
    "landlock_create_ruleset landlock_restrict_self seccomp "
    /* Signals */
    "kill pidfd_send_signal restart_syscall rt_sigaction rt_sigpending rt_sigprocmask "
    "rt_sigqueueinfo rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack "
    "signalfd signalfd4 tgkill tkill "
    /* Time, and the host */
    "alarm clock_getres clock_gettime clock_nanosleep getitimer getrandom gettimeofday nanosleep "
    "setitimer sysinfo time timer_create timer_delete timer_getoverrun timer_gettime timer_settime "
    "timerfd_create timerfd_gettime timerfd_settime times uname "
    /* Sockets, and messages */
    "accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg "
    "recvmsg sendmmsg sendmsg sendto setsockopt shutdown socketpair mq_getsetattr mq_notify "
    "mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv msgsnd semctl semget "
    "semop semtimedop shmat shmctl shmdt shmget";

/* Calls that are allowed when their first argument, under the mask, has the value. */
static const struct condition {
    const char *call;
    uint32_t mask, value;
} conditions[] = {
    {"clone",
     CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWUSER |
         CLONE_NEWUTS,
     0},
    {"personality", .value = PER_LINUX},
    {"personality", .value = UINT32_MAX}, /* only asks */
    {"socket", .value = AF_UNIX},
    {"socket", .value = AF_INET},
    {"socket", .value = AF_INET6},
    {"socket", .value = AF_NETLINK},
};

/* A call that this architecture lacks has a negative number. */
static bool calls_allow(scmp_filter_ctx compiler, json_t *rules)
{
    scoped_free char *words = xstrdup(allowed);
    json_t *names = json_array();
    int failed = 0;

    for (char *rest = words; rest;) {
        const char *name = strsep(&rest, " ");
        int number = seccomp_syscall_resolve_name(name);
        if (number < 0)
            continue;
        failed |= seccomp_rule_add(compiler, SCMP_ACT_ALLOW, number, 0);
        json_array_append_new(names, json_string(name));
    }
    json_array_append_new(rules,
                          json_pack("{s:o,s:s}", "names", names, "action", "SCMP_ACT_ALLOW"));
    return !failed;
}

static bool condition_allow(const struct condition *condition, scmp_filter_ctx compiler,
                            json_t *rules)
{
    struct scmp_arg_cmp test =
        condition->mask ? SCMP_CMP(0, SCMP_CMP_MASKED_EQ, condition->mask, condition->value)
                        : SCMP_CMP(0, SCMP_CMP_EQ, condition->value, 0);

    json_array_append_new(
        rules, json_pack("{s:[s],s:s,s:[{s:i,s:s,s:I,s:I}]}", "names", condition->call, "action",
                         "SCMP_ACT_ALLOW", "args", "index", 0, "op",
                         condition->mask ? "SCMP_CMP_MASKED_EQ" : "SCMP_CMP_EQ", "value",
                         (json_int_t)test.datum_a, "valueTwo", (json_int_t)test.datum_b));
    return seccomp_rule_add(compiler, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(condition->call),
                            1, test) == 0;
}

/* libseccomp gives its program only to a file. */
static json_t *program_export(scmp_filter_ctx compiler)
{
    scoped_free struct sock_filter *program = xcalloc(BPF_MAXINSNS, sizeof *program);
    scoped_fd file = memfd_create("filter", MFD_CLOEXEC);
    ssize_t size = file >= 0 && seccomp_export_bpf(compiler, file) == 0
                       ? pread(file, program, BPF_MAXINSNS * sizeof *program, 0)
                       : -1;

    return size > 0 ? json_base64(program, (size_t)size) : NULL;
}

bool syscall_filter_make(struct syscall_filter *filter, struct error *err)
{
    enum { AS_A_BINARY_TREE = 2 };
    scmp_filter_ctx compiler = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    json_t *rules = json_array();
    bool is_made = compiler &&
                   seccomp_attr_set(compiler, SCMP_FLTATR_CTL_OPTIMIZE, AS_A_BINARY_TREE) == 0 &&
                   calls_allow(compiler, rules);

    for (size_t i = 0; is_made && i < COUNT_OF(conditions); i++)
        is_made = condition_allow(&conditions[i], compiler, rules);
    filter->no_calls =
        json_pack("{s:s,s:i}", "defaultAction", "SCMP_ACT_ERRNO", "defaultErrnoRet", ENOSYS);
    filter->profile = json_copy(filter->no_calls);
    json_object_set_new(filter->profile, "syscalls", rules);
    filter->program = is_made ? program_export(compiler) : NULL;
    seccomp_release(compiler);
    return filter->program ||
           error_set(err, ERR_UNAVAILABLE,
                     "cannot compile the seccomp filter; it needs libseccomp 2.5 or later");
}

void syscall_filter_clear(struct syscall_filter *filter)
{
    json_decref(filter->profile);
    json_decref(filter->no_calls);
    json_decref(filter->program);
}
