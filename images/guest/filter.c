#include "images/guest/filter.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "images/guest/disk.h"
#include "images/guest/pod.h"

#define DENY SCMP_ACT_ERRNO(EPERM)

/* The kernel reads these arguments as 32 bits, so the upper half must not hide a match. */
#define INT_IS(argument, value) SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, UINT32_MAX, value)

/* Ways into other processes, and the kernel's riskiest interfaces. Some engines allow them. */
static const int denied_calls[] = {
    SCMP_SYS(ptrace),
    SCMP_SYS(process_vm_readv),
    SCMP_SYS(process_vm_writev),
    SCMP_SYS(pidfd_getfd),
    SCMP_SYS(userfaultfd),
    SCMP_SYS(perf_event_open),
    SCMP_SYS(io_uring_setup),
    SCMP_SYS(io_uring_enter),
    SCMP_SYS(io_uring_register),
    SCMP_SYS(bpf),
    SCMP_SYS(keyctl),
    SCMP_SYS(add_key),
    SCMP_SYS(request_key),
    SCMP_SYS(unshare),
    SCMP_SYS(setns),
    SCMP_SYS(mount),
    SCMP_SYS(vmsplice),
};

/* Calls whose first argument is a pid, and which could starve the guest. */
static const int denied_on_guest[] = {
    SCMP_SYS(prlimit64),      SCMP_SYS(sched_setaffinity), SCMP_SYS(sched_setscheduler),
    SCMP_SYS(sched_setparam), SCMP_SYS(sched_setattr),
};

/* Linux drops a signal that is sent to PID 1 from inside, but gVisor delivers it. */
static const int ignored_on_guest[] = {
    SCMP_SYS(kill),
    SCMP_SYS(tkill),
    SCMP_SYS(tgkill),
    SCMP_SYS(rt_sigqueueinfo),
    SCMP_SYS(rt_tgsigqueueinfo),
};

static bool deny_unusual_sockets(scmp_filter_ctx filter)
{
    int failed =
        seccomp_rule_add(filter, DENY, SCMP_SYS(socket), 1, SCMP_CMP(0, SCMP_CMP_GT, AF_NETLINK));

    for (unsigned family = AF_INET + 1; family < AF_NETLINK; family++) {
        if (family != AF_INET6)
            failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(socket), 1,
                                       SCMP_CMP(0, SCMP_CMP_EQ, family));
    }
    return !failed;
}

/* Space that is taken at a stroke could fill the disk between two measurements. */
static bool deny_ways_past_disk_limit(scmp_filter_ctx filter)
{
    /* XFS's ioctls for the same, which every file system now takes: ALLOCSP, RESVSP, ZERO_RANGE. */
    static const unsigned reserving[] = {10, 36, 40, 42, 57};
    int failed = seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(fallocate), 0);

    for (size_t i = 0; i < COUNT_OF(reserving); i++)
        failed |=
            seccomp_rule_add(filter, SCMP_ACT_ERRNO(EOPNOTSUPP), SCMP_SYS(ioctl), 1,
                             SCMP_CMP(1, SCMP_CMP_MASKED_EQ, 0xffff, 'X' << 8 | reserving[i]));
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(setrlimit), 1, INT_IS(0, RLIMIT_FSIZE));
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(prlimit64), 2, INT_IS(1, RLIMIT_FSIZE),
                               SCMP_CMP(2, SCMP_CMP_NE, 0));
    return !failed;
}

/* In a pod the guest obeys a SIGTERM that has no sender. With the user's queue of signals full,
 * Linux forgets the sender of one that came with details of its own, or was aimed at a thread. */
static bool deny_ways_to_end_pod(scmp_filter_ctx filter)
{
    int failed = seccomp_rule_add(filter, DENY, SCMP_SYS(pidfd_open), 1, INT_IS(0, 1));

    for (unsigned argument = 2; argument <= 3; argument++)
        failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(pidfd_send_signal), 2, INT_IS(1, SIGTERM),
                                   SCMP_CMP(argument, SCMP_CMP_NE, 0));
    if (!pod_shields_visitors()) /* "every process" would include the relay */
        failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(kill), 1, INT_IS(0, UINT32_MAX));
    return !failed;
}

bool filter_apply(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int failed = !filter || !deny_unusual_sockets(filter) ||
                 (disk_is_workspace() && !deny_ways_past_disk_limit(filter)) ||
                 (is_in_pod() && !deny_ways_to_end_pod(filter));

    for (size_t i = 0; i < COUNT_OF(denied_calls); i++)
        failed |= seccomp_rule_add(filter, DENY, denied_calls[i], 0);
    for (size_t i = 0; i < COUNT_OF(denied_on_guest); i++)
        failed |= seccomp_rule_add(filter, DENY, denied_on_guest[i], 1, INT_IS(0, 1));
    for (size_t i = 0; i < COUNT_OF(ignored_on_guest); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(0), ignored_on_guest[i], 1, INT_IS(0, 1));
    /* The guest is process 1, group 1, and one of the user's processes. */
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(setpriority), 1, INT_IS(1, 1));
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(setpriority), 1, INT_IS(0, PRIO_USER));
    /* A pause could not hold a process that is not dumpable. */
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(prctl), 2, INT_IS(0, PR_SET_DUMPABLE),
                               SCMP_CMP(1, SCMP_CMP_EQ, 0));
    return !failed && seccomp_load(filter) == 0;
}

static bool notify_of_tcp(scmp_filter_ctx filter)
{
    enum { TYPE_MASK = 0xf };
    static const size_t address_sizes[] = {sizeof(struct sockaddr_in),
                                           sizeof(struct sockaddr_storage)};
    int failed = 0;

    for (unsigned type = 0; type <= TYPE_MASK; type++)
        failed |= seccomp_rule_add(
            filter, type == SOCK_STREAM ? SCMP_ACT_NOTIFY : SCMP_ACT_ERRNO(EPROTONOSUPPORT),
            SCMP_SYS(socket), 2, INT_IS(0, AF_INET),
            SCMP_CMP(1, SCMP_CMP_MASKED_EQ, TYPE_MASK, type));
    for (size_t i = 0; i < COUNT_OF(address_sizes); i++)
        failed |= seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 1,
                                   INT_IS(2, address_sizes[i]));
    /* A later filter's listener would be asked in place of ours, and could let the call through. */
    failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(seccomp), 1,
                               SCMP_CMP(1, SCMP_CMP_MASKED_EQ, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                        SECCOMP_FILTER_FLAG_NEW_LISTENER));
    /* This can turn a TCP socket into another protocol's, such as SMC. */
    failed |= seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOENT), SCMP_SYS(setsockopt), 2,
                               INT_IS(1, IPPROTO_TCP), INT_IS(2, TCP_ULP));
    return !failed;
}

/* libseccomp kills a caller that uses another architecture's numbers, and so socketcall(). It
 * cannot load a filter with every flag that we need, and exports one only to a file. */
bool filter_compile_for_network(bool notifies, struct sock_fprog *program)
{
    const uint32_t absent = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    const size_t room = BPF_MAXINSNS * sizeof *program->filter;
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    scoped_fd file = memfd_create("filter", MFD_CLOEXEC);
    bool is_made =
        filter && seccomp_rule_add(filter, absent, SCMP_SYS(socket), 1, INT_IS(0, AF_INET6)) == 0 &&
        (notifies ? notify_of_tcp(filter)
                  : !seccomp_rule_add(filter, absent, SCMP_SYS(socket), 1, INT_IS(0, AF_INET))) &&
        seccomp_export_bpf(filter, file) == 0;

    seccomp_release(filter);
    program->filter = xcalloc(1, room);
    ssize_t size = is_made ? pread(file, program->filter, room, 0) : 0;
    program->len = (unsigned short)((size_t)MAX(size, 0) / sizeof *program->filter);
    return program->len > 0;
}
