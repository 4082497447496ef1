#include "manager/engine/oci/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/wire/base.h"

enum { CPU_PERIOD_US = 100000, DESTROY_WAIT_MS = 20000 };

static const char *const controllers[] = {"memory", "cpu", "cpuacct", "pids", "devices"};

int cgroup_version(void)
{
    static _Atomic int version;
    struct statfs mount;

    if (!version)
        version = statfs(CGROUP_MOUNT, &mount) == 0 && mount.f_type == CGROUP2_SUPER_MAGIC ? 2 : 1;
    return version;
}

char *cgroup_folder(const char *path, const char *controller)
{
    return cgroup_version() == 2 ? xasprintf(CGROUP_MOUNT "%s", path)
                                 : xasprintf(CGROUP_MOUNT "/%s%s", controller, path);
}

/* Under version 1, a file's name starts with its controller's. */
static char *file_path(const char *path, const char *file)
{
    scoped_free char *controller = xstrndup(file, strcspn(file, "."));
    scoped_free char *folder = cgroup_folder(path, controller);

    return xasprintf("%s/%s", folder, file);
}

static bool text_write(const char *file, const char *text, struct error *err)
{
    scoped_fd fd = open(file, O_WRONLY | O_CLOEXEC);

    return (fd >= 0 && write(fd, text, strlen(text)) >= 0) ||
           error_set(err, errno == ENOENT ? ERR_NOT_FOUND : ERR_INTERNAL,
                     "cannot write \"%s\" to %s: %s", text, file, strerror(errno));
}

static bool setting_write(const char *path, const char *file, const char *text, struct error *err)
{
    scoped_free char *whole = file_path(path, file);

    return text_write(whole, text, err);
}

static bool number_write(const char *path, const char *file, int64_t value, struct error *err)
{
    scoped_free char *text = xasprintf("%lld", (long long)value);

    return setting_write(path, file, text, err);
}

/* From the line that starts with `name`; or -1. */
static int64_t number_read(const char *path, const char *file, const char *name)
{
    scoped_free char *whole = file_path(path, file);
    FILE *stream = fopen(whole, "re");
    int64_t value = -1;
    char line[128];

    while (stream && value < 0 && fgets(line, sizeof line, stream)) {
        if (starts_with(line, name))
            value = strtoll(line + strlen(name), NULL, 10);
    }
    if (stream)
        fclose(stream);
    return value;
}

/* Controllers that share a hierarchy, and all of version 2's, find it made. */
static bool folders_make(const char *path, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        scoped_free char *folder = cgroup_folder(path, controllers[i]);
        /* The guest reads its own counters, whatever our umask is. */
        if ((mkdir(folder, 0755) != 0 && errno != EEXIST) || chmod(folder, 0755) != 0)
            return error_set(err, ERR_INTERNAL, "cannot make the cgroup %s: %s", folder,
                             strerror(errno));
    }
    return true;
}

bool cgroup_make_parent(const char *path, struct error *err)
{
    static const char wanted[] = "+memory +cpu +pids";

    return folders_make(path, err) &&
           (cgroup_version() == 1 ||
            (setting_write(path, "../cgroup.subtree_control", wanted, err) &&
             setting_write(path, "cgroup.subtree_control", wanted, err)));
}

static bool devices_restrict(const char *path, struct error *err)
{
    bool is_written = setting_write(path, "devices.deny", "a", err);

    for (size_t i = 0; is_written && i < COUNT_OF(allowed_devices); i++) {
        struct device_number device = allowed_devices[i];
        scoped_free char *rule = device.minor < 0
                                     ? xasprintf("c %d:* rwm", device.major)
                                     : xasprintf("c %d:%d rwm", device.major, device.minor);
        is_written = setting_write(path, "devices.allow", rule, err);
    }
    return is_written;
}

bool cgroup_lower_memory(const char *path, int64_t bytes, struct error *err)
{
    if (cgroup_version() == 2)
        return number_write(path, "memory.max", bytes, err) &&
               number_write(path, "memory.swap.max", 0, err);
    return number_write(path, "memory.limit_in_bytes", bytes, err) &&
           number_write(path, "memory.memsw.limit_in_bytes", bytes, err);
}

/* The period is Linux's default. */
static bool cpu_limit(const char *path, int64_t millicpus, struct error *err)
{
    return number_write(path, cgroup_version() == 2 ? "cpu.max" : "cpu.cfs_quota_us",
                        millicpus * CPU_PERIOD_US / 1000, err);
}

bool cgroup_make(const char *path, struct cgroup_limits limits, struct error *err)
{
    return folders_make(path, err) && cgroup_lower_memory(path, limits.memory, err) &&
           cpu_limit(path, limits.millicpus, err) &&
           number_write(path, "pids.max", limits.processes, err) &&
           (cgroup_version() == 2 || devices_restrict(path, err));
}

/* Linux moves a thread that names itself as 0 at once. Any other move first waits for every CPU to
 * pass a quiet point, which takes longer than all the rest of a start. */
bool cgroup_join(const char *path, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(controllers); i++) {
        scoped_free char *folder = cgroup_folder(path, controllers[i]);
        scoped_free char *tasks = xasprintf("%s/tasks", folder);
        if (!text_write(tasks, "0", err))
            return false;
    }
    return true;
}

int64_t cgroup_cpu_us(const char *path)
{
    if (cgroup_version() == 2)
        return number_read(path, "cpu.stat", "usage_usec ");
    int64_t ns = number_read(path, "cpuacct.usage", "");
    return ns < 0 ? -1 : ns / 1000;
}

int64_t cgroup_oom_kills(const char *path)
{
    return number_read(path, cgroup_version() == 2 ? "memory.events" : "memory.oom_control",
                       "oom_kill ");
}

static void processes_kill(const char *folder)
{
    scoped_free char *list = xasprintf("%s/cgroup.procs", folder);
    FILE *stream = fopen(list, "re");
    char line[32];

    while (stream && fgets(line, sizeof line, stream)) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 1) /* one in a pid namespace that we cannot see is shown as 0 */
            kill(pid, SIGKILL);
    }
    if (stream)
        fclose(stream);
}

static bool folder_destroy(const char *path, const char *controller, struct error *err)
{
    scoped_free char *folder = cgroup_folder(path, controller);
    int64_t deadline_ms = monotonic_ms() + DESTROY_WAIT_MS;

    while (rmdir(folder) != 0 && errno != ENOENT && errno != ENOTDIR) {
        if (errno != EBUSY || monotonic_ms() > deadline_ms)
            return error_set(err, ERR_INTERNAL, "cannot remove the cgroup %s: %s", folder,
                             strerror(errno));
        processes_kill(folder);
        usleep(2000);
    }
    return true;
}

/* runc also joins the hierarchies that we have no use for. */
bool cgroup_destroy(const char *path, struct error *err)
{
    if (cgroup_version() == 2)
        return folder_destroy(path, "", err);

    DIR *hierarchies = opendir(CGROUP_MOUNT);
    bool is_gone = true;

    if (!hierarchies)
        return error_set(err, ERR_INTERNAL, "cannot list " CGROUP_MOUNT ": %s", strerror(errno));
    for (const struct dirent *each = readdir(hierarchies); each && is_gone;
         each = readdir(hierarchies))
        is_gone = each->d_name[0] == '.' || folder_destroy(path, each->d_name, err);
    closedir(hierarchies);
    return is_gone;
}
