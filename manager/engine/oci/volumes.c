#include "manager/engine/oci/volumes.h"

#include <errno.h>
#include <sys/stat.h>

#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/root.h"

static struct volume volume_named(const char *root, const char *name,
                                  const struct plan_pairs *labels, int owner)
{
    char *entry = root_entry(root, VOLUMES, name);

    return (struct volume){.entry = entry,
                           .data = xasprintf("%s/" DATA, entry),
                           .record = json_pack("{s:o}", "labels", plan_pairs_json(labels)),
                           .owner = owner};
}

struct volume volume_of_plan(const char *root, const struct sandbox_plan *plan)
{
    return plan->volume.name
               ? volume_named(root, plan->volume.name, &plan->volume.labels, plan->uid)
               : (struct volume){0};
}

struct volume disk_of_plan(const char *root, const struct sandbox_plan *plan)
{
    return plan->disk.at ? volume_named(root, plan->name, &plan->disk.labels, plan->uid)
                         : (struct volume){0};
}

void volume_clear(struct volume *volume)
{
    free(volume->entry);
    free(volume->data);
    json_decref(volume->record);
}

static bool folder_make(const char *path, mode_t mode)
{
    return (mkdir(path, mode) == 0 || errno == EEXIST) && chmod(path, mode) == 0;
}

/* The owner comes last, and so shows that it is whole. */
bool volume_make(const struct volume *volume, struct error *err)
{
    uid_t owner = (uid_t)volume->owner;
    struct stat status;

    if (stat(volume->data, &status) == 0 && status.st_uid == owner)
        return true;
    if (folder_make(volume->entry, 0700) && record_write(volume->entry, volume->record, err) &&
        folder_make(volume->data, 0755) && chown(volume->data, owner, owner) == 0)
        return true;
    return error_set(err, ERR_INTERNAL, "cannot make %s: %s", volume->data, strerror(errno));
}

static bool removal_run(struct job *job)
{
    scoped_free char *entry = root_entry(job->oci->root, VOLUMES, job->subject);

    return entry_discard(entry, &job->err);
}

void oci_remove_volume(struct engine *engine, const char *name, engine_done_fn *done, void *arg)
{
    static const struct job_kind kind = {removal_run, job_acknowledge, SLOW_JOB};

    job_submit(job_new(engine, &kind, name, (union engine_callback){.plain = done}, arg), NULL);
}

static bool list_run(struct job *job)
{
    job->result = root_list_own(job->oci->root, VOLUMES, job->subject, &job->err);
    return job->result != NULL;
}

static void list_answer(struct job *job, const struct error *err)
{
    json_t *records = err ? NULL : job->result, *record;
    scoped_free struct engine_volume *volumes = xcalloc(json_object_size(records), sizeof *volumes);
    const char *name;
    size_t count = 0;

    json_object_foreach(records, name, record) {
        const json_t *labels = json_object_get(record, "labels");
        volumes[count++] =
            (struct engine_volume){.name = name,
                                   .purpose = json_get_text(labels, PURPOSE_LABEL, NULL),
                                   .container = json_get_text(labels, CONTAINER_LABEL, NULL)};
    }
    job->done.volumes(volumes, count, err, job->arg);
}

void oci_list_volumes(struct engine *engine, const char *instance, engine_volumes_fn *done,
                      void *arg)
{
    static const struct job_kind kind = {list_run, list_answer, SLOW_JOB};

    job_submit(job_new(engine, &kind, instance, (union engine_callback){.volumes = done}, arg),
               NULL);
}
