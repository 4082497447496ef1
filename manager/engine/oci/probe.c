/* What this host's runtime and cgroups can do. */
#include <spawn.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "common/tokens.h"
#include "common/units.h"
#include "manager/engine/oci/cgroup.h"
#include "manager/engine/oci/internal.h"

const char *oci_runtime(const struct oci *oci, const char *name)
{
    if (!name)
        return oci->crun ? oci->crun : oci->runc;
    return equal(name, "crun") ? oci->crun : equal(name, "runc") ? oci->runc : NULL;
}

/* Such as "crun 1.21", from a first line of "crun version 1.21"; or NULL. Even for this, crun
 * wants a folder that it may write in. */
static json_t *runtime_version(const struct oci *oci, struct error *err)
{
    static const char filler[] = " version ";
    scoped_free char *folder = xasprintf("--root=%s", oci->root);
    const char *runtime = oci_runtime(oci, NULL), *words[] = {runtime, folder, "--version", NULL};
    scoped_fd output = memfd_create("version", MFD_CLOEXEC);
    char text[80] = "";
    posix_spawn_file_actions_t actions;
    pid_t pid;

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    bool has_run = posix_spawn(&pid, runtime, &actions, NULL, (char **)words, environ) == 0 &&
                   waitpid(pid, NULL, 0) == pid && pread(output, text, sizeof text - 1, 0) > 0;
    posix_spawn_file_actions_destroy(&actions);

    text[strcspn(text, "\n")] = '\0';
    const char *middle = has_run ? strstr(text, filler) : NULL;
    if (!middle) {
        error_set(err, ERR_UNAVAILABLE, "%s does not give its version; install it again", runtime);
        return NULL;
    }
    return json_sprintf("%.*s %s", (int)(middle - text), text, middle + strlen(filler));
}

/* By making one, since only that shows that each limit can be set. */
static bool cgroups_work(const struct oci *oci, struct error *err)
{
    scoped_free char *trial = xasprintf("%s/trial-%s", oci->cgroup, token_random(12).text);
    struct error ignored;
    bool works = cgroup_make_parent(oci->cgroup, err) &&
                 cgroup_make(trial, (struct cgroup_limits){GIB, 1000, 64}, err);

    cgroup_destroy(trial, &ignored);
    return works || error_set(err, ERR_UNAVAILABLE,
                              "%s; --oci-cgroup must name a cgroup that paddockd may make, with "
                              "the controllers for memory, swap, CPU and processes",
                              err->text);
}

static bool probe_run(struct job *job)
{
    if (cgroups_work(job->oci, &job->err))
        job->result = runtime_version(job->oci, &job->err);
    return job->result != NULL;
}

static void text_replace(char **text, char *fresh)
{
    free(*text);
    *text = fresh;
}

static void facts_renew(struct oci *oci, const char *version)
{
    struct utsname host = {0};

    uname(&host);
    oci->cpus = MAX(sysconf(_SC_NPROCESSORS_ONLN), 1);
    oci->memory = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    text_replace(&oci->version, xstrdup(version));
    text_replace(&oci->kernel, xstrdup(host.release));
    text_replace(&oci->cpu_features, host_cpu_features());
    text_replace(&oci->summary, xasprintf("%s%s, cgroup v%d, %lld CPUs, %s of memory", version,
                                          oci->has_own_users ? " (rootless)" : "", cgroup_version(),
                                          (long long)oci->cpus, size_text(oci->memory).text));
    oci->engine.facts =
        (struct engine_facts){.version = oci->version,
                              .summary = oci->summary,
                              .guards = "memory, swap, CPU and process limits, and seccomp",
                              .kernel = oci->kernel,
                              .cpu_features = oci->cpu_features};
}

static void probe_answer(struct job *job, const struct error *err)
{
    if (!err)
        facts_renew(job->oci, json_string_value(job->result));
    job_acknowledge(job, err);
}

void oci_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    static const struct job_kind kind = {probe_run, probe_answer, QUICK_JOB};

    job_submit(job_new(engine, &kind, NULL, (union engine_callback){.plain = done}, arg), NULL);
}

/* Every job first checks that the root is there. */
static bool ping_run(struct job *job)
{
    return true;
}

void oci_ping(struct engine *engine, engine_done_fn *done, void *arg)
{
    static const struct job_kind kind = {ping_run, job_acknowledge, QUICK_JOB};

    job_submit(job_new(engine, &kind, NULL, (union engine_callback){.plain = done}, arg), NULL);
}

struct engine_capacity oci_capacity(struct engine *engine)
{
    struct oci *oci = (struct oci *)engine;

    return host_capacity(oci->memory, oci->cpus, &oci->memory_reading);
}

bool oci_can_enforce(const struct engine *engine, const struct policy *policy, struct error *err)
{
    if (!oci_runtime((const struct oci *)engine, policy->runtime))
        return error_set(err, ERR_UNAVAILABLE,
                         "--engine oci has no runtime \"%s\", only crun and runc if they are "
                         "installed; take it out of policy %s, or use --engine docker",
                         policy->runtime, policy->name);
    return host_can_place(engine, policy, err);
}
