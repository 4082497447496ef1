/* Whether the cluster answers, and what can be asked of it. */
#include "manager/engine/kubernetes/internal.h"

enum {
    MOST_MILLICPUS = 1024000, /* a limit may be more than a node has */
    CONCURRENT_STARTS = 64,
    START_TIMEOUT_MS = 300000, /* a new node must first pull the image */
    USAGE_GAP_MS = 600000,     /* each reading is an exec */
    LONGEST_BLINDNESS_MS = 15000,
};

static void version_ask(struct task *task, task_step_fn *step, bool is_impatient)
{
    task_send(task, step,
              (struct api_request){.method = "GET",
                                   .path = "/version",
                                   .timeout_ms = is_impatient ? QUICK_MS : 2 * QUICK_MS,
                                   .is_impatient = is_impatient});
}

static void facts_renew(struct cluster *cluster, const json_t *version)
{
    const struct credentials *credentials = api_credentials(cluster->api);
    const char *number = json_get_text(version, "gitVersion", "unknown");

    free(cluster->version);
    free(cluster->summary);
    cluster->version = xstrdup(number + (*number == 'v'));
    cluster->summary = xasprintf("Kubernetes %s at %s, namespace %s", cluster->version,
                                 credentials->server, credentials->namespace);
    cluster->engine.facts = (struct engine_facts){
        .version = cluster->version,
        .summary = cluster->summary,
        .guards = "memory and CPU limits, and seccomp",
        .kernel = "",
        .cpu_features = "",
        .no_snapshots = cluster->snapshot_claim
                            ? NULL
                            : "the nodes have no place for one; see --snapshot-claim"};
}

static void pods_listed(struct task *task, const struct api_reply *reply)
{
    task_acknowledge(task, &(struct api_reply){.err = pods_problem(task->cluster->pods)});
}

static void version_received(struct task *task, const struct api_reply *reply)
{
    if (reply->err) {
        task_fail(task, reply->err);
        return;
    }
    facts_renew(task->cluster, reply->body);
    task_renew_pods(task, pods_listed);
}

void cluster_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_PLAIN, NULL, arg);

    task->done.plain = done;
    version_ask(task, version_received, false);
}

/* A server that is only busy still carries the channels. With no watch, though, no launch ends. */
static void ping_answered(struct task *task, const struct api_reply *reply)
{
    const struct pods *pods = task->cluster->pods;
    const struct error *err = reply->status == 429 ? NULL : reply->err;

    if (!err && pods_problem_ms(pods) > LONGEST_BLINDNESS_MS)
        err = pods_problem(pods);
    task_acknowledge(task, &(struct api_reply){.err = err});
}

void cluster_ping(struct engine *engine, engine_done_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_PLAIN, NULL, arg);

    task->done.plain = done;
    version_ask(task, ping_answered, true);
}

static void image_tell(struct task *task, const struct api_reply *reply)
{
    task->done.image((struct engine_image){.id = task->subject, .starts_guest = true}, NULL,
                     task->arg);
    task_free(task);
}

void cluster_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg)
{
    struct task *task = task_new(engine, TASK_IMAGE, image, arg);

    task->done.image = done;
    task_wait(task, image_tell, NULL, 0);
}

struct engine_capacity cluster_capacity(struct engine *engine)
{
    return (struct engine_capacity){.millicpus = MOST_MILLICPUS,
                                    .concurrent_starts = CONCURRENT_STARTS,
                                    .start_timeout_ms = START_TIMEOUT_MS,
                                    .usage_gap_ms = USAGE_GAP_MS};
}

static bool source_is_usable(const struct cluster *cluster, const struct policy *policy,
                             const struct folder_source *source, struct error *err)
{
    if (source->host)
        return error_set(err, ERR_UNAVAILABLE,
                         "policy %s mounts the host's folder %.200s, which a pod may not; put the "
                         "files in a PersistentVolumeClaim, and name that as {claim: NAME}",
                         policy->name, source->host);
    return !equal(source->claim, cluster->snapshot_claim) ||
           error_set(err, ERR_UNAVAILABLE,
                     "policy %s mounts the claim %s, which holds the snapshots; use another",
                     policy->name, source->claim);
}

bool cluster_can_enforce(const struct engine *engine, const struct policy *policy,
                         struct error *err)
{
    const struct cluster *cluster = (const struct cluster *)engine;

    for (size_t i = 0; i < policy->datasets.count; i++) {
        if (!source_is_usable(cluster, policy, &policy->datasets.items[i].source, err))
            return false;
    }
    return !policy->wheelhouse || source_is_usable(cluster, policy, policy->wheelhouse, err);
}
