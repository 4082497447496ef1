#include "manager/sandbox/lockdown.h"

#include "common/wire/folders.h"
#include "manager/policy/sizing.h"

#define HOME "/home/user"
#define SNAPSHOT "/opt/paddock/snapshot"

enum {
    /* A uid of our own: the kernel counts pipe pages and inotify instances per uid, host-wide. */
    SANDBOX_UID = 61000,
    MOST_OPEN_FILES = 4096,
};

/* A CPU quota does not hide the host's cores, so libraries are told. */
static const char *const cpu_count_variables[] = {
    "PADDOCK_CPUS",    "PYTHON_CPU_COUNT",    "OMP_NUM_THREADS",    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS", "NUMEXPR_MAX_THREADS", "LOKY_MAX_CPU_COUNT",
};

static void pairs_add(struct plan_pairs *pairs, const char *name, const char *value)
{
    size_t index = pairs->count++;

    pairs->items = xrealloc(pairs->items, pairs->count * sizeof *pairs->items);
    pairs->items[index] = (struct plan_pair){name, xstrdup(value)};
}

static void pairs_clear(struct plan_pairs *pairs)
{
    for (size_t i = 0; i < pairs->count; i++)
        free(pairs->items[i].value);
    free(pairs->items);
}

/* Inodes take kernel memory that a mount's size does not count, so they are capped too. */
static void plan_memory_mount(struct sandbox_plan *plan, struct memory_mount mount)
{
    mount.inodes = MAX(mount.size / (8 * KIB), 2048);
    plan->memory_mounts[plan->memory_mount_count++] = mount;
}

/* The home and /tmp allow exec, which pip and compiled extensions need; Python can run any code
 * anyway. */
static void plan_memory_mounts(struct sandbox_plan *plan, const struct sandbox_spec *spec)
{
    struct mounts sizes = policy_mounts(spec->policy);

    plan_memory_mount(plan,
                      (struct memory_mount){.at = "/tmp", .size = sizes.tmp, .allows_exec = true});
    plan_memory_mount(plan, (struct memory_mount){.at = "/dev/shm", .size = sizes.shm});
    if (!spec->makes_snapshot && sizes.workspace)
        plan_memory_mount(plan, (struct memory_mount){.at = HOME,
                                                      .size = sizes.workspace,
                                                      .allows_exec = true,
                                                      .access = MOUNT_HOME});
}

static bool has_dataset_at(const struct datasets *datasets, const char *path)
{
    for (size_t i = 0; i < datasets->count; i++) {
        if (equal(datasets->items[i].at, path))
            return true;
    }
    return false;
}

static bool paths_overlap(const char *one, const char *other)
{
    return path_within(one, other) || path_within(other, one);
}

/* /mnt/data leads to the home, so a dataset below it lands there. Whether one would then hide the
 * home itself, its folder for uploads, or another dataset. */
static bool mnt_data_clashes(const struct datasets *datasets)
{
    for (size_t i = 0; i < datasets->count; i++) {
        const char *rest = path_within(datasets->items[i].at, MNT_DATA);
        if (!rest)
            continue;
        scoped_free char *place = xasprintf(HOME "%s", rest);
        bool clashes = paths_overlap(place, HOME "/data") || starts_with(rest, "/.");
        for (size_t other = 0; other < datasets->count; other++)
            clashes = clashes || paths_overlap(place, datasets->items[other].at);
        if (clashes)
            return true;
    }
    return false;
}

/* See common/wire/folders.h. */
static char *dataset_mount_point(const struct datasets *datasets, const char *at)
{
    const struct conventional_folder *folder = conventional_folder_of(at);

    if (!folder || equal(folder->path, MNT_DATA))
        return xstrdup(at);
    return has_dataset_at(datasets, folder->path)
               ? xasprintf("%s%s", folder->place, path_within(at, folder->path))
               : xasprintf(DATASETS_PLACE "%s", at);
}

static void plan_host_mounts(struct sandbox_plan *plan, const struct policy *policy)
{
    struct host_mount *mounts = xcalloc(policy->datasets.count + 1, sizeof *mounts);
    size_t count = 0;

    for (size_t i = 0; i < policy->datasets.count; i++) {
        const struct dataset *dataset = &policy->datasets.items[i];
        mounts[count++] = (struct host_mount){&dataset->source,
                                              dataset_mount_point(&policy->datasets, dataset->at)};
    }
    if (policy->wheelhouse)
        mounts[count++] = (struct host_mount){policy->wheelhouse, xstrdup(WHEELHOUSE)};
    if (mnt_data_clashes(&policy->datasets))
        plan_memory_mount(plan,
                          (struct memory_mount){.at = "/mnt", .size = MIB, .access = MOUNT_COVER});
    plan->host_mounts = mounts;
    plan->host_mount_count = count;
}

static void plan_snapshot(struct sandbox_plan *plan, const struct sandbox_spec *spec)
{
    plan->volume = (struct volume_mount){.name = spec->snapshot,
                                         .at = spec->makes_snapshot ? HOME : SNAPSHOT,
                                         .is_writable = spec->makes_snapshot};
    pairs_add(&plan->volume.labels, INSTANCE_LABEL, spec->instance);
    pairs_add(&plan->volume.labels, PURPOSE_LABEL, SNAPSHOT_PURPOSE);
}

static void plan_disk_workspace(struct sandbox_plan *plan, const struct sandbox_spec *spec)
{
    scoped_free char *limit = xasprintf("%lld", (long long)spec->policy->limits.workspace);
    scoped_free char *floor = xasprintf("%lld", (long long)spec->disk_floor);

    plan->disk.at = HOME;
    plan->disk.size = spec->policy->limits.workspace;
    pairs_add(&plan->disk.labels, INSTANCE_LABEL, spec->instance);
    pairs_add(&plan->disk.labels, PURPOSE_LABEL, WORKSPACE_PURPOSE);
    pairs_add(&plan->disk.labels, CONTAINER_LABEL, spec->name);
    pairs_add(&plan->environment, "PADDOCK_DISK_LIMIT", limit);
    pairs_add(&plan->environment, "PADDOCK_DISK_FLOOR", floor);
}

/* The guest closes the sockets and FIFOs in these, which a read-only mount leaves open. */
static void name_host_mounts(struct sandbox_plan *plan)
{
    scoped_json *paths = json_array();

    for (size_t i = 0; i < plan->host_mount_count; i++)
        json_array_append_new(paths, json_string(plan->host_mounts[i].at));
    scoped_free char *list = json_dumps(paths, JSON_COMPACT);
    pairs_add(&plan->environment, "PADDOCK_HOST_MOUNTS", list);
}

/* After the limits and the mounts, which it describes. */
static void plan_environment(struct sandbox_plan *plan, const struct sandbox_spec *spec)
{
    struct plan_pairs *variables = &plan->environment;
    scoped_free char *preload = module_list_text(spec->policy->preload);
    scoped_free char *cpus = xasprintf("%d", (int)((plan->millicpus + 999) / 1000));

    pairs_add(variables, "PADDOCK_PRELOAD", preload);
    if (spec->snapshot && spec->awaits_snapshot)
        pairs_add(variables, "PADDOCK_SNAPSHOT_FOLDER", SNAPSHOT);
    else if (spec->snapshot && !spec->makes_snapshot)
        pairs_add(variables, "PADDOCK_SNAPSHOT", SNAPSHOT "/" SNAPSHOT_FILE);
    for (size_t i = 0; i < COUNT_OF(cpu_count_variables); i++)
        pairs_add(variables, cpu_count_variables[i], cpus);
    if (spec->policy->wheelhouse) {
        pairs_add(variables, "PADDOCK_WHEELHOUSE", WHEELHOUSE);
        pairs_add(variables, "PIP_FIND_LINKS", WHEELHOUSE);
    }
    if (plan->host_mount_count > 0)
        name_host_mounts(plan);
}

struct sandbox_plan lockdown_plan(const struct sandbox_spec *spec, int64_t most_millicpus)
{
    const struct policy *policy = spec->policy;
    struct sandbox_plan plan = {.name = spec->name,
                                .image_id = spec->image_id,
                                .runtime = policy->runtime,
                                .placement = &policy->placement,
                                .node = spec->node,
                                .program = GUEST_PROGRAM,
                                .hostname = "sandbox",
                                .uid = SANDBOX_UID,
                                .memory = policy->limits.memory,
                                .millicpus = MIN(policy->limits.millicpus, most_millicpus),
                                .processes = policy->limits.pids,
                                .open_files = MOST_OPEN_FILES};

    pairs_add(&plan.labels, INSTANCE_LABEL, spec->instance);
    pairs_add(&plan.labels, "paddock.policy", policy->name);
    plan_memory_mounts(&plan, spec);
    plan_host_mounts(&plan, policy);
    if (spec->snapshot)
        plan_snapshot(&plan, spec);
    if (policy->limits.workspace_on_disk)
        plan_disk_workspace(&plan, spec);
    plan_environment(&plan, spec);
    return plan;
}

void lockdown_plan_clear(struct sandbox_plan *plan)
{
    pairs_clear(&plan->environment);
    pairs_clear(&plan->labels);
    pairs_clear(&plan->volume.labels);
    pairs_clear(&plan->disk.labels);
    for (size_t i = 0; i < plan->host_mount_count; i++)
        free(plan->host_mounts[i].at);
    free(plan->host_mounts);
}
