#include "manager/engine/oci/config.h"

#include <glob.h>

#include "manager/engine/oci/cgroup.h"

/* All that any release of Docker hides, and what it makes read-only. */
static const char masked_paths[] =
    "/proc/acpi /proc/asound /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats "
    "/proc/sched_debug /proc/scsi /proc/timer_list /proc/timer_stats /sys/firmware "
    "/sys/devices/virtual/powercap";
static const char masked_for_each_cpu[] = "/sys/devices/system/cpu/cpu[0-9]*/thermal_throttle";
static const char read_only_paths[] = "/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger";

static json_t *words(const char *text)
{
    json_t *list = json_array();

    for (size_t length; *text; text += length + (text[length] == ' ')) {
        length = strcspn(text, " ");
        json_array_append_new(list, json_stringn(text, length));
    }
    return list;
}

static size_t depth_of(const char *path)
{
    size_t depth = 0;

    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

/* After every mount that is no deeper. */
static void mount_add(json_t *mounts, const char *at, const char *type, const char *source,
                      const char *options)
{
    size_t place = json_array_size(mounts);

    while (place > 0 && depth_of(json_get_text(json_array_get(mounts, place - 1), "destination",
                                               "")) > depth_of(at))
        place--;
    json_array_insert_new(mounts, place,
                          json_pack("{s:s,s:s,s:s,s:o}", "destination", at, "type", type, "source",
                                    source, "options", words(options)));
}

/* Not recursive: a mount below the source would come along writable. */
static void bind_add(json_t *mounts, const char *at, const char *source, const char *access)
{
    scoped_free char *options = xasprintf("bind private nosuid nodev %s", access);

    mount_add(mounts, at, "bind", source, options);
}

static void memory_mount_add(json_t *mounts, const struct memory_mount *mount, int uid)
{
    int owner = mount->access == MOUNT_HOME ? uid : 0;
    scoped_free char *options = xasprintf(
        "nosuid nodev %s mode=%s uid=%d gid=%d size=%lld nr_inodes=%lld",
        mount->allows_exec ? "exec" : "noexec", mount->access == MOUNT_SHARED ? "1777" : "0755",
        owner, owner, (long long)mount->size, (long long)mount->inodes);

    mount_add(mounts, mount->at, "tmpfs", "tmpfs", options);
}

/* The guest reads its own counters, and sees no other cgroup. */
static void cgroup_mounts_add(json_t *mounts, const char *cgroup)
{
    static const char *const shown[] = {"memory", "cpu", "cpuacct", "pids"};

    if (cgroup_version() == 2) {
        scoped_free char *folder = cgroup_folder(cgroup, "");
        bind_add(mounts, CGROUP_MOUNT, folder, "ro noexec");
        return;
    }
    mount_add(mounts, CGROUP_MOUNT, "tmpfs", "tmpfs", "nosuid nodev noexec mode=0755 size=4k");
    for (size_t i = 0; i < COUNT_OF(shown); i++) {
        scoped_free char *at = cgroup_folder("", shown[i]);
        scoped_free char *folder = cgroup_folder(cgroup, shown[i]);
        bind_add(mounts, at, folder, "ro noexec");
    }
}

static json_t *mounts_make(const struct sandbox_plan *plan, const struct config_places *places)
{
    json_t *mounts = json_array();

    mount_add(mounts, "/proc", "proc", "proc", "nosuid nodev noexec");
    mount_add(mounts, "/sys", "sysfs", "sysfs", "nosuid nodev noexec ro");
    mount_add(mounts, "/dev", "tmpfs", "tmpfs", "nosuid mode=0755 size=64k");
    mount_add(mounts, "/dev/pts", "devpts", "devpts",
              "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5");
    mount_add(mounts, "/dev/mqueue", "mqueue", "mqueue", "nosuid nodev noexec");
    cgroup_mounts_add(mounts, places->cgroup);
    for (size_t i = 0; i < plan->memory_mount_count; i++)
        memory_mount_add(mounts, &plan->memory_mounts[i], plan->uid);
    if (places->volume)
        bind_add(mounts, plan->volume.at, places->volume, plan->volume.is_writable ? "rw" : "ro");
    if (places->disk)
        bind_add(mounts, plan->disk.at, places->disk, "rw");
    for (size_t i = 0; i < plan->host_mount_count; i++)
        bind_add(mounts, plan->host_mounts[i].at, plan->host_mounts[i].source->host, "ro");
    return mounts;
}

static json_t *limit(const char *name, int64_t value)
{
    return json_pack("{s:s,s:I,s:I}", "type", name, "soft", (json_int_t)value, "hard",
                     (json_int_t)value);
}

static json_t *process_make(const struct sandbox_plan *plan)
{
    json_t *variables = json_pack("[s+]", "HOSTNAME=", plan->hostname);

    for (size_t i = 0; i < plan->environment.count; i++) {
        const struct plan_pair *variable = &plan->environment.items[i];
        json_array_append_new(variables, json_sprintf("%s=%s", variable->name, variable->value));
    }
    /* clang-format off */
    return json_pack("{s:[s],s:s,s:o,s:{s:i,s:i},s:b,s:{s:[],s:[],s:[],s:[],s:[]},s:[o,o],s:i}",
        "args", plan->program,
        "cwd", "/home/user",
        "env", variables,
        "user", "uid", plan->uid, "gid", plan->uid,
        "noNewPrivileges", true,
        "capabilities", "bounding", "permitted", "effective", "inheritable", "ambient",
        "rlimits", limit("RLIMIT_CORE", 0), limit("RLIMIT_NOFILE", plan->open_files),
        "oomScoreAdj", 0); /* and not the daemon's */
    /* clang-format on */
}

static json_t *namespaces_make(void)
{
    scoped_json *names = words(cgroup_version() == 2 ? "mount network uts pid ipc cgroup"
                                                     : "mount network uts pid ipc");
    json_t *list = json_array(), *name;
    size_t index;

    json_array_foreach(names, index, name)
        json_array_append_new(list, json_pack("{s:O}", "type", name));
    return list;
}

static json_t *device_rules(void)
{
    json_t *rules = json_pack("[{s:b,s:s}]", "allow", false, "access", "rwm");

    for (size_t i = 0; i < COUNT_OF(allowed_devices); i++) {
        struct device_number device = allowed_devices[i];
        json_array_append_new(rules, json_pack("{s:b,s:s,s:i,s:o*,s:s}", "allow", true, "type", "c",
                                               "major", device.major, "minor",
                                               device.minor < 0 ? NULL : json_integer(device.minor),
                                               "access", "rwm"));
    }
    return rules;
}

static json_t *masked_paths_make(void)
{
    json_t *paths = words(masked_paths);
    glob_t found;

    if (glob(masked_for_each_cpu, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            json_array_append_new(paths, json_string(found.gl_pathv[i]));
    }
    globfree(&found);
    return paths;
}

static json_t *linux_make(const struct config_places *places, const struct syscall_filter *filter)
{
    /* clang-format off */
    json_t *settings = json_pack("{s:o,s:o,s:o,s:O,s:{s:s}}",
        "namespaces", namespaces_make(),
        "maskedPaths", masked_paths_make(),
        "readonlyPaths", words(read_only_paths),
        "seccomp", places->is_for_crun ? filter->no_calls : filter->profile,
        "sysctl", "net.ipv4.ip_unprivileged_port_start", "0"); /* of its own loopback */
    /* clang-format on */

    if (!places->is_in_cgroup) {
        json_object_set_new(settings, "cgroupsPath", json_string(places->cgroup));
        json_object_set_new(settings, "resources", json_pack("{s:o}", "devices", device_rules()));
    }
    return settings;
}

/* crun takes the compiled filter from the annotation; one that did not would start nothing. Any
 * other runtime compiles the profile. */
json_t *config_make(const struct sandbox_plan *plan, const struct config_places *places,
                    const struct syscall_filter *filter)
{
    /* clang-format off */
    return json_pack("{s:s,s:s,s:{s:s,s:b},s:o,s:o,s:o,s:{s:O}}",
        "ociVersion", "1.0.2",
        "hostname", plan->hostname,
        "root", "path", places->root, "readonly", true,
        "process", process_make(plan),
        "mounts", mounts_make(plan, places),
        "linux", linux_make(places, filter),
        "annotations", "run.oci.seccomp_bpf_data", filter->program);
    /* clang-format on */
}

static bool is_set(const json_t *variables, const char *assignment)
{
    size_t length = strcspn(assignment, "=") + 1, index;
    json_t *variable;

    json_array_foreach(variables, index, variable) {
        if (strncmp(json_string_value(variable), assignment, length) == 0)
            return true;
    }
    return false;
}

void config_add_environment(json_t *config, const json_t *variables)
{
    json_t *environment = json_object_get(json_object_get(config, "process"), "env"), *variable;
    size_t index;

    json_array_foreach(variables, index, variable) {
        if (json_is_string(variable) && !is_set(environment, json_string_value(variable)))
            json_array_append(environment, variable);
    }
}
