#include "manager/engine/lockdown.h"

#include "manager/policy/sizing.h"

/* A uid of our own: the kernel counts pipe pages and inotify instances per uid, host-wide. */
#define SANDBOX_UID "61000"
#define SNAPSHOT "/opt/paddock/snapshot"
#define WHEELHOUSE "/opt/wheelhouse"

/* Room for the threads and stub processes that gVisor itself needs on the host. */
enum { GVISOR_TASKS_PER_PROCESS = 8 };

/* A CPU quota does not hide the host's cores, so libraries are told. */
static const char *const cpu_count_variables[] = {
    "PADDOCK_CPUS",    "PYTHON_CPU_COUNT",    "OMP_NUM_THREADS",    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS", "NUMEXPR_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
};

/* The guest closes the sockets and FIFOs in these, which a read-only mount leaves open. */
static void name_host_mounts(json_t *variables, const struct policy *policy)
{
    scoped_json *paths = policy_dataset_paths(policy);

    if (policy->wheelhouse)
        json_array_append_new(paths, json_string(WHEELHOUSE));
    if (json_array_size(paths) == 0)
        return;
    scoped_free char *list = json_dumps(paths, JSON_COMPACT);
    json_array_append_new(variables, json_sprintf("PADDOCK_HOST_MOUNTS=%s", list));
}

static json_t *environment(const struct container_spec *spec, int64_t millicpus)
{
    const struct policy *policy = spec->policy;
    scoped_free char *preload = module_list_text(policy->preload);
    json_t *variables = json_pack("[s+]", "PADDOCK_PRELOAD=", preload);

    if (spec->snapshot && !spec->makes_snapshot)
        json_array_append_new(variables, json_string("PADDOCK_SNAPSHOT=" SNAPSHOT "/kernel"));
    for (size_t i = 0; i < COUNT_OF(cpu_count_variables); i++)
        json_array_append_new(variables, json_sprintf("%s=%d", cpu_count_variables[i],
                                                      (int)((millicpus + 999) / 1000)));
    if (policy->wheelhouse) {
        json_array_append_new(variables, json_string("PADDOCK_WHEELHOUSE=" WHEELHOUSE));
        json_array_append_new(variables, json_string("PIP_FIND_LINKS=" WHEELHOUSE));
    }
    name_host_mounts(variables, policy);
    return variables;
}

/* Inodes take kernel memory that `size` does not count, so they are capped too. The workspace and
 * /tmp allow exec, which pip and compiled extensions need; Python can run any code anyway. */
static json_t *tmpfs_options(int64_t size, const char *options)
{
    return json_sprintf("rw,nosuid,nodev,%s,size=%lld,nr_inodes=%lld", options, (long long)size,
                        (long long)MAX(size / (8 * KIB), 2048));
}

static json_t *writable_mounts(const struct container_spec *spec)
{
    struct mounts sizes = policy_mounts(spec->policy);
    json_t *mounts = json_pack("{s:o,s:o}", "/tmp", tmpfs_options(sizes.tmp, "exec,mode=1777"),
                               "/dev/shm", tmpfs_options(sizes.shm, "noexec,mode=1777"));

    if (!spec->makes_snapshot)
        json_object_set_new(
            mounts, "/home/user",
            tmpfs_options(sizes.workspace, "exec,mode=0755,uid=" SANDBOX_UID ",gid=" SANDBOX_UID));
    return mounts;
}

/* Docker makes a missing volume, with these labels. A new one takes the owner of the folder that
 * it covers, which is why its maker mounts it as its home. */
static json_t *snapshot_mount(const struct container_spec *spec)
{
    return json_pack("{s:s,s:s,s:s,s:b,s:{s:b,s:{s:s}}}", "Type", "volume", "Source",
                     spec->snapshot, "Target", spec->makes_snapshot ? "/home/user" : SNAPSHOT,
                     "ReadOnly", !spec->makes_snapshot, "VolumeOptions", "NoCopy",
                     !spec->makes_snapshot, "Labels", INSTANCE_LABEL, spec->instance);
}

/* Not recursive: before API 1.44, a mount below the source would come along writable. */
static json_t *read_only_bind(const char *host, const char *at)
{
    return json_pack("{s:s,s:s,s:s,s:b,s:{s:b}}", "Type", "bind", "Source", host, "Target", at,
                     "ReadOnly", true, "BindOptions", "NonRecursive", true);
}

static json_t *host_mounts(const struct container_spec *spec)
{
    const struct datasets *datasets = &spec->policy->datasets;
    json_t *mounts = json_array();

    for (size_t i = 0; i < datasets->count; i++)
        json_array_append_new(mounts,
                              read_only_bind(datasets->items[i].host, datasets->items[i].at));
    if (spec->policy->wheelhouse)
        json_array_append_new(mounts, read_only_bind(spec->policy->wheelhouse, WHEELHOUSE));
    if (spec->snapshot)
        json_array_append_new(mounts, snapshot_mount(spec));
    return mounts;
}

/* An operator's own default profile is left in force. */
static json_t *security_options(const json_t *engine_info)
{
    bool is_unconfined = json_get_flag(engine_info, "unconfined_by_default");

    return json_pack("[s,s*]", "no-new-privileges", is_unconfined ? "seccomp=builtin" : NULL);
}

static json_t *ulimit(const char *name, int value)
{
    return json_pack("{s:s,s:i,s:i}", "Name", name, "Soft", value, "Hard", value);
}

/* gVisor's processes are not the host's, so the cgroup cannot count them, but its own RLIMIT_NPROC
 * can. Under runc that limit would count every sandbox together, as they share a uid. */
static void count_processes_inside(json_t *host, int64_t pids)
{
    json_array_append_new(json_object_get(host, "Ulimits"), ulimit("nproc", (int)pids));
    json_object_set_new(host, "PidsLimit", json_integer(pids * GVISOR_TASKS_PER_PROCESS));
}

json_t *lockdown_request(const struct container_spec *spec, const json_t *engine_info)
{
    const struct policy *policy = spec->policy;
    /* Docker refuses more CPUs than the host has. */
    int64_t millicpus =
        MIN(policy->limits.millicpus, MAX(json_get_integer(engine_info, "cpus", 1), 1) * 1000);
    /* Under cgroup v2, only a namespace of its own shows the guest its own counters. */
    bool own_cgroups = equal(json_get_text(engine_info, "cgroup_version", NULL), "2");

    /* clang-format off */
    const struct setting { const char *key; json_t *value; } host_settings[] = {
        {"NetworkMode",     json_string("none")},
        {"IpcMode",         json_string("private")},
        {"CgroupnsMode",    json_string(own_cgroups ? "private" : "")},
        {"ReadonlyRootfs",  json_true()},
        {"CapDrop",         json_pack("[s]", "ALL")},
        {"SecurityOpt",     security_options(engine_info)},
        {"Memory",          json_integer(policy->limits.memory)},
        {"MemorySwap",      json_integer(policy->limits.memory)},
        {"NanoCpus",        json_integer(millicpus * 1000000)},
        {"PidsLimit",       json_integer(policy->limits.pids)},
        {"Ulimits",         json_pack("[o,o]", ulimit("core", 0), ulimit("nofile", 4096))},
        {"Tmpfs",           writable_mounts(spec)},
        {"Mounts",          host_mounts(spec)},
        {"Runtime",         json_string(policy->runtime ? policy->runtime : "")},
        {"LogConfig",       json_pack("{s:s}", "Type", "none")},
        {"Init",            json_false()}, /* the guest must be PID 1 */
        {"AutoRemove",      json_true()},
    }, settings[] = {
        {"Image",           json_string(spec->image_id)},
        {"Entrypoint",      json_pack("[s]", "/opt/paddock/bin/guest")},
        {"Cmd",             json_array()},
        {"User",            json_string(SANDBOX_UID ":" SANDBOX_UID)},
        {"Hostname",        json_string("sandbox")},
        {"Env",             environment(spec, millicpus)},
        {"Labels",          json_pack("{s:s,s:s}", INSTANCE_LABEL, spec->instance,
                                      "paddock.policy", policy->name)},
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
    if (starts_with(policy->runtime, "runsc"))
        count_processes_inside(host, policy->limits.pids);
    return request;
}
