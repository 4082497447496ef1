#include "images/guest/confinement.h"

#include <ifaddrs.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <mntent.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "images/guest/guest.h"
#include "images/guest/host_mounts.h"

static bool is_network_guarded;

static bool is_not_root(void)
{
    return getuid() != 0 && geteuid() != 0;
}

/* For a user other than root, what the engine has left shows only in the bounding set. */
static bool has_no_capabilities(void)
{
    enum { MOST_CAPABILITIES = 64 };
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3];

    for (unsigned long capability = 0; capability < MOST_CAPABILITIES; capability++) {
        if (prctl(PR_CAPBSET_READ, capability, 0, 0, 0) == 1)
            return false;
    }
    return syscall(SYS_capget, &header, sets) == 0 && !sets[0].permitted && !sets[1].permitted;
}

static bool gains_no_privileges(void)
{
    return prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

struct mount_facts {
    bool is_read_only;
    bool is_shared_in; /* from the host, to a kernel that is not the host's */
};

/* Of the topmost mount at `path`; all false if there is none. */
static struct mount_facts mount_at(const char *path)
{
    scoped_free char *real = realpath(path, NULL);
    FILE *table = setmntent("/proc/self/mounts", "re");
    struct mount_facts facts = {0};

    if (!table)
        return facts;
    for (const struct mntent *mount = getmntent(table); mount; mount = getmntent(table)) {
        if (!equal(mount->mnt_dir, real))
            continue;
        facts.is_read_only = hasmntopt(mount, MNTOPT_RO) != NULL;
        facts.is_shared_in = equal(mount->mnt_type, "9p") || equal(mount->mnt_type, "virtiofs");
    }
    endmntent(table);
    return facts;
}

/* Under gVisor or in a virtual machine, no system call reaches the host's kernel, and the engine's
 * profile is not applied inside. */
static bool has_system_call_filter(void)
{
    return prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == SECCOMP_MODE_FILTER || mount_at("/").is_shared_in;
}

/* gVisor shows it only in the table of mounts, which is slower to read. */
static bool is_read_only(const char *path)
{
    struct statvfs mount;

    return (statvfs(path, &mount) == 0 && (mount.f_flag & ST_RDONLY)) ||
           mount_at(path).is_read_only;
}

static bool has_read_only_root(void)
{
    return is_read_only("/");
}

static bool has_read_only_host_mounts(void)
{
    scoped_json *mounts = host_mounts_list();

    for (size_t i = 0; i < json_array_size(mounts); i++) {
        if (!is_read_only(json_string_value(json_array_get(mounts, i))))
            return false;
    }
    return true;
}

/* Some hosts put idle tunnel devices in every namespace. With no capability, they stay down. */
bool confinement_has_only_loopback(void)
{
    struct ifaddrs *interfaces;
    bool has_other = false;

    if (getifaddrs(&interfaces) != 0)
        return false;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next)
        has_other |= (each->ifa_flags & IFF_UP) && !(each->ifa_flags & IFF_LOOPBACK);
    freeifaddrs(interfaces);
    return !has_other;
}

static bool has_no_open_network(void)
{
    return is_network_guarded || confinement_has_only_loopback();
}

static const struct {
    bool (*holds)(void);
    const char *name;
} guards[] = {
    {is_not_root, "a user other than root"},
    {has_no_capabilities, "dropped capabilities"},
    {gains_no_privileges, "no-new-privileges"},
    {has_system_call_filter, "a seccomp profile"},
    {has_read_only_root, "a read-only root"},
    {has_read_only_host_mounts, "read-only datasets"},
    {has_no_open_network, "a network with only loopback"},
};

bool confinement_check(bool guards_network)
{
    bool is_confined = true;

    is_network_guarded = guards_network;
    for (size_t i = 0; i < COUNT_OF(guards); i++) {
        if (guards[i].holds())
            continue;
        fputs(is_confined ? "the guest will not serve, since its container lacks: " : ", ", stderr);
        fputs(guards[i].name, stderr);
        is_confined = false;
    }
    if (!is_confined)
        fputs("; check the engine's settings and the policy's runtime\n", stderr);
    return is_confined;
}
