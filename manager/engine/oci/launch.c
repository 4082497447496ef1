/* A launch makes the container's folder and cgroup, and starts its monitor. It does not wait for
 * the runtime: if that fails, the stream ends with its words. */
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "manager/engine/oci/cgroup.h"
#include "manager/engine/oci/config.h"
#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/monitor.h"
#include "manager/engine/oci/root.h"
#include "manager/engine/oci/volumes.h"

enum { MOST_ARGUMENTS = 20 };

/* What the worker needs of the plan, which is gone by then. */
struct launch {
    char *folder, *cgroup, *image, *image_id;
    const char *runtime;
    bool joins, has_overlay;
    struct cgroup_limits limits;
    json_t *config, *record, *host_folders;
    struct volume volume, disk;
    int fds[MONITOR_FD_COUNT]; /* each by the number that the monitor gets it at */
};

static bool failed(const char *action, const char *subject, struct error *err)
{
    return error_set(err, ERR_INTERNAL, "cannot %s %s: %s", action, subject, strerror(errno));
}

static bool image_hold(struct launch *launch, struct error *err)
{
    launch->fds[MONITOR_IMAGE] = entry_hold(launch->image);
    scoped_json *settings = launch->fds[MONITOR_IMAGE] < 0 ? NULL : record_read(launch->image);

    if (!settings)
        return error_set(err, ERR_NOT_FOUND, "image %s is not unpacked", launch->image_id);
    config_add_environment(launch->config, json_object_get(settings, "Env"));
    return true;
}

static bool volumes_prepare(struct launch *launch, struct error *err)
{
    if (launch->disk.entry && !volume_make(&launch->disk, err))
        return false;
    if (!launch->volume.entry)
        return true;
    if (!volume_make(&launch->volume, err))
        return false;
    launch->fds[MONITOR_VOLUME] = entry_hold(launch->volume.entry);
    return launch->fds[MONITOR_VOLUME] >= 0 || failed("open", launch->volume.entry, err);
}

/* A runtime would say only that it cannot find some path. */
static bool host_folders_exist(const struct launch *launch, struct error *err)
{
    json_t *folder;
    size_t index;

    json_array_foreach(launch->host_folders, index, folder) {
        if (access(json_string_value(folder), F_OK) != 0)
            return error_set(err, ERR_INVALID,
                             "cannot use the host's folder %s: %s; make it, or correct the "
                             "policy's datasets or wheelhouse",
                             json_string_value(folder), strerror(errno));
    }
    return true;
}

/* The record comes first, since it is how a later daemon finds all the rest. */
static bool folder_prepare(const struct launch *launch, struct error *err)
{
    scoped_free char *config = xasprintf("%s/config.json", launch->folder);

    return (mkdir(launch->folder, 0700) == 0 || failed("make", launch->folder, err)) &&
           record_write(launch->folder, launch->record, err) &&
           (json_dump_file(launch->config, config, JSON_COMPACT) == 0 ||
            failed("write", config, err));
}

static bool sockets_make(struct launch *launch, struct error *err)
{
    int ends[2];

    launch->fds[MONITOR_CONTROL] = control_listen(launch->folder);
    if (launch->fds[MONITOR_CONTROL] < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return failed("make the sockets of", launch->folder, err);
    launch->fds[STDIN_FILENO] = ends[0];
    launch->fds[MONITOR_CHANNEL] = ends[1];
    return true;
}

static void command_make(const struct job *job, const char *image_data, const char **words)
{
    const struct launch *launch = job->detail;

    *words++ = job->oci->monitor;
    if (launch->joins)
        *words++ = "--join";
    if (launch->has_overlay) {
        *words++ = "--overlay";
        *words++ = image_data;
    }
    if (launch->disk.entry) {
        *words++ = "--discard";
        *words++ = launch->disk.entry;
    }
    *words++ = launch->cgroup;
    *words++ = launch->runtime;
    if (launch->joins)
        *words++ = "--cgroup-manager=disabled";
    *words++ = "--root=" RUNTIME_FOLDER "/state";
    *words++ = "run";
    *words++ = "--detach";
    *words++ = "--pid-file=" PID_FILE;
    if (job->oci->has_own_users) /* a user may have only 200 keys */
        *words++ = "--no-new-keyring";
    *words++ = job->subject;
    *words = NULL;
}

/* The daemon has more descriptors open than a monitor is given, so none of ours is in the way. */
static void descriptors_pass(const struct launch *launch, posix_spawn_file_actions_t *actions)
{
    for (int number = 0; number < MONITOR_FD_COUNT; number++) {
        int fd = launch->fds[number == STDOUT_FILENO ? STDIN_FILENO : number];
        if (fd >= 0)
            posix_spawn_file_actions_adddup2(actions, fd, number);
        else
            posix_spawn_file_actions_addopen(actions, number, "/dev/null", O_RDWR, 0);
    }
}

/* It inherits no variable, such as systemd's, that a runtime would obey. */
static bool monitor_start(const struct job *job, struct error *err)
{
    const struct launch *launch = job->detail;
    scoped_free char *image_data = xasprintf("%s/" DATA, launch->image);
    const char *words[MOST_ARGUMENTS];
    posix_spawn_file_actions_t actions;
    pid_t pid;
    int status = 0;

    command_make(job, image_data, words);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, launch->folder);
    descriptors_pass(launch, &actions);
    errno = posix_spawn(&pid, words[0], &actions, NULL, (char **)words, (char *[]){NULL});
    bool has_run = errno == 0 && waitpid(pid, &status, 0) == pid;
    if (!has_run)
        failed("start", words[0], err);
    posix_spawn_file_actions_destroy(&actions);
    return has_run &&
           (status == 0 ||
            error_set(err, ERR_INTERNAL, "%s failed at its start; the host may be out of processes",
                      words[0]));
}

static bool launch_run(struct job *job)
{
    struct launch *launch = job->detail;
    struct error *err = &job->err;
    bool has_started = host_folders_exist(launch, err) && image_hold(launch, err) &&
                       folder_prepare(launch, err) && volumes_prepare(launch, err) &&
                       cgroup_make(launch->cgroup, launch->limits, err) &&
                       sockets_make(launch, err) && monitor_start(job, err);

    job->fd = launch->fds[MONITOR_CHANNEL];
    launch->fds[MONITOR_CHANNEL] = -1;
    for (size_t i = 0; i < COUNT_OF(launch->fds); i++)
        fd_release(&launch->fds[i]);
    return has_started;
}

static void launch_answer(struct job *job, const struct error *err)
{
    struct launch *launch = job->detail;

    free(launch->folder);
    free(launch->cgroup);
    free(launch->image);
    free(launch->image_id);
    json_decref(launch->config);
    json_decref(launch->record);
    json_decref(launch->host_folders);
    volume_clear(&launch->volume);
    volume_clear(&launch->disk);
    free(launch);
    stream_answer(job, err);
}

static const struct job_kind launch_kind = {launch_run, launch_answer, QUICK_JOB};

static json_t *launch_config(const struct launch *launch, const struct sandbox_plan *plan,
                             const struct oci *oci)
{
    scoped_free char *root = launch->has_overlay ? xasprintf("%s/" OVERLAY_ROOT, launch->folder)
                                                 : xasprintf("%s/" DATA, launch->image);
    struct config_places places = {.root = root,
                                   .cgroup = launch->cgroup,
                                   .volume = launch->volume.data,
                                   .disk = launch->disk.data,
                                   .is_in_cgroup = launch->joins,
                                   .is_for_crun = equal(launch->runtime, oci->crun)};

    return config_make(plan, &places, &oci->filter);
}

void oci_launch(struct engine *engine, const struct sandbox_plan *plan, engine_stream_fn *done,
                void *arg)
{
    const struct oci *oci = (struct oci *)engine;
    const char *runtime = oci_runtime(oci, plan->runtime);
    struct job *job =
        job_new(engine, &launch_kind, plan->name, (union engine_callback){.stream = done}, arg);
    struct launch *launch = xcalloc(1, sizeof *launch);

    *launch = (struct launch){.folder = root_entry(oci->root, CONTAINERS, plan->name),
                              .cgroup = xasprintf("%s/%s", oci->cgroup, plan->name),
                              .image = root_image(oci->root, plan->image_id),
                              .image_id = xstrdup(plan->image_id),
                              .runtime = runtime ? runtime : plan->runtime,
                              .joins = equal(runtime, oci->crun) && cgroup_version() == 1,
                              .has_overlay = plan->host_mount_count > 0,
                              .limits = {plan->memory, plan->millicpus, plan->processes},
                              .volume = volume_of_plan(oci->root, plan),
                              .disk = disk_of_plan(oci->root, plan)};
    memset(launch->fds, -1, sizeof launch->fds);
    launch->config = launch_config(launch, plan, oci);
    launch->record =
        json_pack("{s:s,s:o}", "cgroup", launch->cgroup, "labels", plan_pairs_json(&plan->labels));
    launch->host_folders = json_array();
    for (size_t i = 0; i < plan->host_mount_count; i++)
        json_array_append_new(launch->host_folders, json_string(plan->host_mounts[i].source->host));
    job->detail = launch;
    job_submit(job, NULL);
}

void oci_abandon(struct engine *engine, const char *name)
{
    struct job *job;

    LIST_FOREACH(job, &((struct oci *)engine)->jobs, link)
        job->is_abandoned |= job->kind == &launch_kind && equal(job->subject, name);
}
