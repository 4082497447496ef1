#include "manager/engine/docker/request.h"

/* Room for the threads and stub processes that gVisor itself needs on the host. */
enum { GVISOR_TASKS_PER_PROCESS = 8 };

static json_t *environment(const struct plan_pairs *variables)
{
    json_t *list = json_array();

    for (size_t i = 0; i < variables->count; i++)
        json_array_append_new(
            list, json_sprintf("%s=%s", variables->items[i].name, variables->items[i].value));
    return list;
}

static json_t *tmpfs_options(const struct memory_mount *mount, int uid)
{
    scoped_free char *access =
        mount->access == MOUNT_HOME
            ? xasprintf("mode=0755,uid=%d,gid=%d", uid, uid)
            : xstrdup(mount->access == MOUNT_COVER ? "mode=0755" : "mode=1777");

    return json_sprintf("rw,nosuid,nodev,%s,%s,size=%lld,nr_inodes=%lld",
                        mount->allows_exec ? "exec" : "noexec", access, (long long)mount->size,
                        (long long)mount->inodes);
}

static json_t *tmpfs_mounts(const struct sandbox_plan *plan)
{
    json_t *mounts = json_object();

    for (size_t i = 0; i < plan->memory_mount_count; i++) {
        const struct memory_mount *mount = &plan->memory_mounts[i];
        json_object_set_new(mounts, mount->at, tmpfs_options(mount, plan->uid));
    }
    return mounts;
}

/* Without NoCopy, a new volume takes the owner of the image's folder that it covers. */
static json_t *volume_mount(const struct volume_mount *volume)
{
    return json_pack("{s:s,s:s,s:s,s:b,s:{s:b,s:o}}", "Type", "volume", "Source", volume->name,
                     "Target", volume->at, "ReadOnly", !volume->is_writable, "VolumeOptions",
                     "NoCopy", !volume->is_writable, "Labels", plan_pairs_json(&volume->labels));
}

/* A volume with no name is removed with its container. */
static json_t *disk_mount(const struct disk_mount *disk)
{
    return json_pack("{s:s,s:s,s:{s:o}}", "Type", "volume", "Target", disk->at, "VolumeOptions",
                     "Labels", plan_pairs_json(&disk->labels));
}

/* Not recursive: before API 1.44, a mount below the source would come along writable. */
static json_t *read_only_bind(const struct host_mount *mount)
{
    return json_pack("{s:s,s:s,s:s,s:b,s:{s:b}}", "Type", "bind", "Source", mount->source->host,
                     "Target", mount->at, "ReadOnly", true, "BindOptions", "NonRecursive", true);
}

static json_t *other_mounts(const struct sandbox_plan *plan)
{
    json_t *mounts = json_array();

    for (size_t i = 0; i < plan->host_mount_count; i++)
        json_array_append_new(mounts, read_only_bind(&plan->host_mounts[i]));
    if (plan->volume.name)
        json_array_append_new(mounts, volume_mount(&plan->volume));
    if (plan->disk.at)
        json_array_append_new(mounts, disk_mount(&plan->disk));
    return mounts;
}

/* An operator's own default profile is left in force. */
static json_t *security_options(const struct docker_info *info)
{
    return json_pack("[s,s*]", "no-new-privileges",
                     info->is_unconfined_by_default ? "seccomp=builtin" : NULL);
}

static json_t *ulimit(const char *name, int64_t value)
{
    return json_pack("{s:s,s:I,s:I}", "Name", name, "Soft", (json_int_t)value, "Hard",
                     (json_int_t)value);
}

/* gVisor's processes are not the host's, so the cgroup cannot count them, but its own RLIMIT_NPROC
 * can. Under runc that limit would count every sandbox together, as they share a uid. */
static void count_processes_inside(json_t *host, int64_t pids)
{
    json_array_append_new(json_object_get(host, "Ulimits"), ulimit("nproc", pids));
    json_object_set_new(host, "PidsLimit", json_integer(pids * GVISOR_TASKS_PER_PROCESS));
}

json_t *docker_create_request(const struct sandbox_plan *plan, const struct docker_info *info)
{
    /* clang-format off */
    const struct setting { const char *key; json_t *value; } host_settings[] = {
        {"NetworkMode",     json_string("none")},
        {"IpcMode",         json_string("private")},
        /* Under cgroup v2, only a namespace of its own shows the guest its own counters. */
        {"CgroupnsMode",    json_string(info->has_cgroup_v2 ? "private" : "")},
        {"ReadonlyRootfs",  json_true()},
        {"CapDrop",         json_pack("[s]", "ALL")},
        {"SecurityOpt",     security_options(info)},
        {"Memory",          json_integer(plan->memory)},
        {"MemorySwap",      json_integer(plan->memory)},
        {"NanoCpus",        json_integer(plan->millicpus * 1000000)},
        {"PidsLimit",       json_integer(plan->processes)},
        {"Ulimits",         json_pack("[o,o]", ulimit("core", 0), ulimit("nofile", plan->open_files))},
        {"Tmpfs",           tmpfs_mounts(plan)},
        {"Mounts",          other_mounts(plan)},
        {"Runtime",         json_string(plan->runtime ? plan->runtime : "")},
        {"LogConfig",       json_pack("{s:s}", "Type", "none")},
        {"Init",            json_false()}, /* the guest must be PID 1 */
        {"AutoRemove",      json_true()},
    }, settings[] = {
        {"Image",           json_string(plan->image_id)},
        {"Entrypoint",      json_pack("[s]", plan->program)},
        {"Cmd",             json_array()},
        {"User",            json_sprintf("%d:%d", plan->uid, plan->uid)},
        {"Hostname",        json_string(plan->hostname)},
        {"Env",             environment(&plan->environment)},
        {"Labels",          plan_pairs_json(&plan->labels)},
        {"NetworkDisabled", json_true()}, /* with NetworkMode alone, a start takes twice as long */
        {"OpenStdin",       json_true()},
        {"StdinOnce",       json_false()}, /* so that a later daemon can attach again */
        {"StopSignal",      json_string("SIGKILL")},
        {"Healthcheck",     json_pack("{s:[s]}", "Test", "NONE")},
    };
    /* clang-format on */
    json_t *host = json_object(), *request = json_pack("{s:o}", "HostConfig", host);

    for (size_t i = 0; i < COUNT_OF(host_settings); i++)
        json_object_set_new(host, host_settings[i].key, host_settings[i].value);
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        json_object_set_new(request, settings[i].key, settings[i].value);
    if (starts_with(plan->runtime, "runsc"))
        count_processes_inside(host, plan->processes);
    return request;
}
