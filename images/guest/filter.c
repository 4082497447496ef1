#include "images/guest/filter.h"

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "images/guest/disk.h"
#include "images/guest/filters/compiled.h"
#include "images/guest/pod.h"

static unsigned variant(void)
{
    return (disk_is_workspace() ? FILTER_ON_DISK : 0) | (is_in_pod() ? FILTER_IN_POD : 0) |
           (pod_shields_visitors() ? FILTER_SHIELDS_VISITORS : 0);
}

/* This needs no-new-privileges, without which the guest does not start. */
bool filter_apply(bool may_hide)
{
    const struct sock_fprog *filter = &user_filters[variant() | (may_hide ? FILTER_MAY_HIDE : 0)];

    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, filter) == 0;
}

const struct sock_fprog *filter_for_user(void)
{
    return &user_filters[variant()];
}

const struct sock_fprog *filter_for_network(bool notifies)
{
    return &network_filters[notifies];
}
