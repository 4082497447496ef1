/* What is asked of containers once they are launched. */
#include <errno.h>
#include <sys/socket.h>

#include "manager/engine/oci/cgroup.h"
#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/monitor.h"
#include "manager/engine/oci/root.h"
#include "manager/engine/socket_stream.h"

static char *folder_of(const struct job *job)
{
    return root_entry(job->oci->root, CONTAINERS, job->subject);
}

/* From its record, since --oci-cgroup may have changed. NULL if there is no such container. */
static char *cgroup_of(const struct job *job)
{
    scoped_free char *folder = folder_of(job);
    scoped_json *record = record_read(folder);

    return xstrdup_or_null(json_get_text(record, "cgroup", NULL));
}

static bool is_not_running(struct job *job)
{
    return error_set(&job->err, ERR_NOT_FOUND, "container %s is not running", job->subject);
}

/* After a call of monitor.h has failed. Only a monitor that is gone says that its container is. */
static bool monitor_failed(struct job *job)
{
    if (errno == ENOENT || errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE)
        return is_not_running(job);
    return error_set(&job->err, ERR_UNAVAILABLE, "the monitor of %s does not answer: %s",
                     job->subject, strerror(errno));
}

struct ending_reader {
    struct stream_decoder decoder;
    char folder[];
};

static void ending_explain(struct stream_decoder *decoder, struct engine_stream *stream)
{
    struct ending ending;

    if (ending_read(((struct ending_reader *)decoder)->folder, &ending))
        copy_text(stream->errors, sizeof stream->errors, ending.errors);
}

void stream_answer(struct job *job, const struct error *err)
{
    if (err) {
        job->done.stream(NULL, err, job->arg);
        return;
    }
    scoped_free char *folder = folder_of(job);
    size_t size = strlen(folder) + 1;
    struct ending_reader *reader = xcalloc(1, sizeof *reader + size);

    reader->decoder.explain = ending_explain;
    memcpy(reader->folder, folder, size);
    struct engine_stream *stream = socket_stream_new(job->oci->base, job->fd, &reader->decoder);
    job->fd = -1;
    job->done.stream(stream, NULL, job->arg);
}

static bool connect_run(struct job *job)
{
    scoped_free char *folder = folder_of(job);
    scoped_fd control = control_dial(folder);

    if (control >= 0)
        job->fd = control_fetch_channel(control);
    return job->fd >= 0 || monitor_failed(job);
}

void oci_connect(struct engine *engine, const char *name, engine_stream_fn *done, void *arg)
{
    static const struct job_kind kind = {connect_run, stream_answer, QUICK_JOB};

    job_submit(job_new(engine, &kind, name, (union engine_callback){.stream = done}, arg), NULL);
}

/* The monitor is tried first: once it is gone, any ending has been written. */
static bool inspect_run(struct job *job)
{
    static const enum container_state states[] = {[ENDING_EXITED] = CONTAINER_EXITED,
                                                  [ENDING_KILLED] = CONTAINER_KILLED,
                                                  [ENDING_OUT_OF_MEMORY] = CONTAINER_OUT_OF_MEMORY};
    scoped_free char *folder = folder_of(job);
    scoped_fd control = control_dial(folder);
    struct ending ending;

    if (control < 0 && !monitor_failed(job) && job->err.kind != ERR_NOT_FOUND)
        return false;
    if (ending_read(folder, &ending) && ending.kind < COUNT_OF(states))
        job->fate = (struct container_fate){states[ending.kind], ending.exit_code, NULL};
    else
        job->fate.state = control >= 0 ? CONTAINER_RUNNING : CONTAINER_GONE;
    return true;
}

static void inspect_answer(struct job *job, const struct error *err)
{
    job->done.fate(err ? (struct container_fate){0} : job->fate, err, job->arg);
}

void oci_inspect(struct engine *engine, const char *name, engine_fate_fn *done, void *arg)
{
    static const struct job_kind kind = {inspect_run, inspect_answer, QUICK_JOB};

    job_submit(job_new(engine, &kind, name, (union engine_callback){.fate = done}, arg), NULL);
}

static bool set_memory_run(struct job *job)
{
    scoped_free char *cgroup = cgroup_of(job);

    return cgroup ? cgroup_lower_memory(cgroup, job->number, &job->err) : is_not_running(job);
}

void oci_set_memory(struct engine *engine, const char *name, int64_t bytes, engine_done_fn *done,
                    void *arg)
{
    static const struct job_kind kind = {set_memory_run, job_acknowledge, QUICK_JOB};
    struct job *job = job_new(engine, &kind, name, (union engine_callback){.plain = done}, arg);

    job->number = bytes;
    job_submit(job, NULL);
}

static bool usage_run(struct job *job)
{
    scoped_free char *cgroup = cgroup_of(job);

    job->number = cgroup ? cgroup_cpu_us(cgroup) : -1;
    return job->number >= 0 || is_not_running(job);
}

static void usage_answer(struct job *job, const struct error *err)
{
    job->done.usage(err ? 0 : job->number, err, job->arg);
}

void oci_usage(struct engine *engine, const char *name, engine_usage_fn *done, void *arg)
{
    static const struct job_kind kind = {usage_run, usage_answer, QUICK_JOB};

    job_submit(job_new(engine, &kind, name, (union engine_callback){.usage = done}, arg), NULL);
}

static bool monitor_end(struct job *job, const char *folder)
{
    scoped_fd control = control_dial(folder);
    char byte = MONITOR_KILL;

    if (control >= 0 && send(control, &byte, 1, MSG_NOSIGNAL) == 1 && read(control, &byte, 1) == 0)
        return true;
    monitor_failed(job);
    return job->err.kind == ERR_NOT_FOUND;
}

/* A monitor clears up after itself, but it may have been killed, or never started. */
static bool remove_run(struct job *job)
{
    scoped_free char *folder = folder_of(job);
    scoped_free char *cgroup = cgroup_of(job);
    scoped_free char *disk = root_entry(job->oci->root, VOLUMES, job->subject);

    return monitor_end(job, folder) && (!cgroup || cgroup_destroy(cgroup, &job->err)) &&
           entry_discard(disk, &job->err) && entry_discard(folder, &job->err);
}

void oci_remove(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    static const struct job_kind kind = {remove_run, job_acknowledge, SLOW_JOB};

    job_submit(job_new(engine, &kind, name, (union engine_callback){.plain = done}, arg), NULL);
}

static bool list_run(struct job *job)
{
    job->result = root_list_own(job->oci->root, CONTAINERS, job->subject, &job->err);
    return job->result != NULL;
}

static void list_answer(struct job *job, const struct error *err)
{
    json_t *records = err ? NULL : job->result, *record;
    scoped_free const char **names = xcalloc(json_object_size(records), sizeof *names);
    const char *name;
    size_t count = 0;

    json_object_foreach(records, name, record)
        names[count++] = name;
    job->done.names(names, count, err, job->arg);
}

void oci_list(struct engine *engine, const char *instance, engine_names_fn *done, void *arg)
{
    static const struct job_kind kind = {list_run, list_answer, SLOW_JOB};

    job_submit(job_new(engine, &kind, instance, (union engine_callback){.names = done}, arg), NULL);
}
