#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/root.h"

struct job *job_new(struct engine *engine, const struct job_kind *kind, const char *subject,
                    union engine_callback done, void *arg)
{
    struct job *job = xcalloc(1, sizeof *job);

    *job = (struct job){.kind = kind,
                        .oci = (struct oci *)engine,
                        .subject = xstrdup_or_null(subject),
                        .fd = -1,
                        .done = done,
                        .arg = arg};
    return job;
}

/* With its root out of reach, every container would seem to be gone. */
static void job_run(struct step *step)
{
    struct job *job = (struct job *)step;

    if (!job->oci->is_closing && root_is_present(job->oci->root, &job->err) && job->kind->run(job))
        job->err.kind = 0;
}

static void job_finish(struct step *step)
{
    struct job *job = (struct job *)step;

    if (job->oci->is_closing)
        error_set(&job->err, ERR_UNAVAILABLE, "the daemon is stopping");
    else if (job->is_abandoned)
        error_set(&job->err, ERR_ENDED, "its launch was abandoned");
    LIST_REMOVE(job, link);
    job->kind->answer(job, job->err.kind ? &job->err : NULL);
    fd_release(&job->fd);
    json_decref(job->result);
    free(job->subject);
    free(job);
}

void job_submit(struct job *job, struct lane *lane)
{
    struct oci *oci = job->oci;

    job->step = (struct step){.run = job_run, .finish = job_finish};
    LIST_INSERT_HEAD(&oci->jobs, job, link);
    workers_submit(job->kind->speed == SLOW_JOB ? oci->slow : oci->quick, lane ? lane : &job->lane,
                   &job->step);
}

void job_acknowledge(struct job *job, const struct error *err)
{
    job->done.plain(err, job->arg);
}
