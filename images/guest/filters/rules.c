/* The rules of the seccomp filters. This is a program that the build runs: it compiles each variant
 * with libseccomp, and writes compiled.h's tables as C to the file that it is given. */
#include <errno.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "common/wire/base.h"
#include "images/guest/filters/compiled.h"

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
static bool deny_ways_to_end_pod(scmp_filter_ctx filter, bool shields_visitors)
{
    int failed = seccomp_rule_add(filter, DENY, SCMP_SYS(pidfd_open), 1, INT_IS(0, 1));

    for (unsigned argument = 2; argument <= 3; argument++)
        failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(pidfd_send_signal), 2, INT_IS(1, SIGTERM),
                                   SCMP_CMP(argument, SCMP_CMP_NE, 0));
    if (!shields_visitors) /* "every process" would include the relay */
        failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(kill), 1, INT_IS(0, UINT32_MAX));
    return !failed;
}

static bool user_rules_add(scmp_filter_ctx filter, unsigned variant)
{
    int failed = !deny_unusual_sockets(filter) ||
                 ((variant & FILTER_ON_DISK) && !deny_ways_past_disk_limit(filter)) ||
                 ((variant & FILTER_IN_POD) &&
                  !deny_ways_to_end_pod(filter, variant & FILTER_SHIELDS_VISITORS));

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
    if (!(variant & FILTER_MAY_HIDE))
        failed |= seccomp_rule_add(filter, DENY, SCMP_SYS(prctl), 2, INT_IS(0, PR_SET_DUMPABLE),
                                   SCMP_CMP(1, SCMP_CMP_EQ, 0));
    return !failed;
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

/* libseccomp kills a caller that uses another architecture's numbers, and so socketcall(). */
static bool network_rules_add(scmp_filter_ctx filter, unsigned notifies)
{
    const uint32_t absent = SCMP_ACT_ERRNO(EAFNOSUPPORT);

    return seccomp_rule_add(filter, absent, SCMP_SYS(socket), 1, INT_IS(0, AF_INET6)) == 0 &&
           (notifies ? notify_of_tcp(filter)
                     : !seccomp_rule_add(filter, absent, SCMP_SYS(socket), 1, INT_IS(0, AF_INET)));
}

typedef bool rules_add_fn(scmp_filter_ctx filter, unsigned variant);

/* libseccomp exports only to a file. */
static bool variant_print(rules_add_fn *rules_add, unsigned variant)
{
    static struct sock_filter code[BPF_MAXINSNS];
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    scoped_fd file = memfd_create("filter", MFD_CLOEXEC);
    bool is_made = filter && rules_add(filter, variant) && seccomp_export_bpf(filter, file) == 0;
    ssize_t size = is_made ? pread(file, code, sizeof code, 0) : 0;
    size_t count = (size_t)MAX(size, 0) / sizeof *code;

    seccomp_release(filter);
    printf("    {%zu, (struct sock_filter[]){\n", count);
    for (size_t i = 0; i < count; i++)
        printf("        {%#x, %u, %u, %#x},\n", code[i].code, code[i].jt, code[i].jf, code[i].k);
    puts("    }},");
    return count > 0;
}

static bool table_print(const char *name, rules_add_fn *rules_add, unsigned variant_count)
{
    printf("const struct sock_fprog %s[] = {\n", name);
    for (unsigned variant = 0; variant < variant_count; variant++) {
        if (!variant_print(rules_add, variant))
            return false;
    }
    return puts("};") >= 0;
}

int main(int argc, char **argv)
{
    enum { API_WITH_NOTIFY = 5 }; /* whatever the kernel of the build's host has */

    if (argc == 2 && freopen(argv[1], "w", stdout) && seccomp_api_set(API_WITH_NOTIFY) == 0 &&
        puts("#include \"images/guest/filters/compiled.h\"") >= 0 &&
        table_print("user_filters", user_rules_add, FILTER_VARIANTS) &&
        table_print("network_filters", network_rules_add, COUNT_OF(network_filters)) &&
        fflush(stdout) == 0)
        return 0;
    fputs("cannot compile the guest's seccomp filters\n", stderr);
    return 1;
}
