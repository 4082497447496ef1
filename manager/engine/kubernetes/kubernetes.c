#include "manager/engine/kubernetes/kubernetes.h"

#include "manager/engine/kubernetes/internal.h"

static void cluster_free(struct engine *engine)
{
    struct cluster *cluster = (struct cluster *)engine;
    struct task *task, *next;
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "the daemon is stopping");
    TAILQ_FOREACH_REMOVING(task, next, &cluster->tasks, link)
        task_fail(task, &err);
    pods_free(cluster->pods);
    api_free(cluster->api);
    free(cluster->snapshot_claim);
    free(cluster->version);
    free(cluster->summary);
    free(cluster);
}

/* A pod can be resized, but that takes as long as starting one. Its volumes go with it. */
static const struct engine_ops cluster_ops = {
    .probe = cluster_probe,
    .ping = cluster_ping,
    .capacity = cluster_capacity,
    .can_enforce = cluster_can_enforce,
    .image = cluster_image,
    .launch = cluster_launch,
    .abandon = cluster_abandon,
    .locate = cluster_locate,
    .connect = cluster_connect,
    .inspect = cluster_inspect,
    .usage = cluster_usage,
    .remove = cluster_remove,
    .list = cluster_list,
    .free = cluster_free,
};

static struct engine *cluster_open(struct event_base *base, const struct engine_options *options,
                                   struct error *err)
{
    struct credentials credentials;

    if (!credentials_find(&credentials, options->kubeconfig, options->namespace, err)) {
        credentials_clear(&credentials);
        return NULL;
    }
    struct cluster *cluster = xcalloc(1, sizeof *cluster);
    *cluster = (struct cluster){.engine = {.ops = &cluster_ops, .name = kubernetes_kind.name},
                                .base = base,
                                .api = api_new(base, credentials),
                                .overcommit = options->overcommit,
                                .snapshot_claim = xstrdup_or_null(options->snapshot_claim)};
    cluster->pods = pods_new(base, cluster->api);
    TAILQ_INIT(&cluster->tasks);
    for (int purpose = 0; purpose < EXEC_PURPOSES; purpose++)
        TAILQ_INIT(&cluster->exec_queues[purpose].waiting);
    return &cluster->engine;
}

const struct engine_kind kubernetes_kind = {
    .id = "kubernetes",
    .name = "Kubernetes",
    .help = "--kubeconfig, KUBECONFIG, the pod's own account or ~/.kube/config names the cluster.",
    .open = cluster_open,
};
