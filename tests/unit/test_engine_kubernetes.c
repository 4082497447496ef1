/* The contract on a cluster, reached through a proxy that can be cut. tests/cluster/ runs it:
 *
 *   test_engine_kubernetes KUBECONFIG PROXY API_SERVER NAMESPACE IMAGE
 *
 * The kubeconfig's server is the proxy's address. kubectl goes round the proxy. */
#include <stdio.h>

#include "manager/engine/kubernetes/kubernetes.h"
#include "tests/unit/cuttable_proxy.h"
#include "tests/unit/unit.h"

static struct {
    const char *proxy, *server;
    struct engine_options options;
    struct event_base *base;
} cluster;

static struct socket_address address_of(const char *text)
{
    struct socket_address address = {0};
    int size = sizeof address.storage;

    assert_int_equal(evutil_parse_sockaddr_port(text, (struct sockaddr *)&address.storage, &size),
                     0);
    address.size = (socklen_t)size;
    return address;
}

static void set_up(struct event_base *base)
{
    cluster.base = base;
    proxy_start(base, address_of(cluster.proxy), address_of(cluster.server));
}

static void pods_delete(const char *which)
{
    scoped_free char *command =
        xasprintf("kubectl --namespace %s delete pods --wait=false %s >/dev/null",
                  cluster.options.namespace, which);

    assert_int_equal(system(command), 0);
}

static void tear_down(const char *instance)
{
    scoped_free char *own = xasprintf("--selector " INSTANCE_LABEL "=%s", instance);

    proxy_set_service(SERVICE_GONE);
    pods_delete(own);
}

static struct engine *engine_open(void)
{
    struct error err;
    struct engine *engine = kubernetes_kind.open(cluster.base, &cluster.options, &err);

    if (!engine)
        fail_msg("%s", err.text);
    return engine;
}

static void plan_failure(struct sandbox_plan *plan)
{
    plan->program = "/usr/bin/sleep"; /* which complains that it has no operand */
}

/* Bash expands this variable as it starts, and so keeps all that the command prints. */
static void plan_starvation(struct sandbox_plan *plan)
{
    struct plan_pair *variable = &plan->environment.items[0];

    free(variable->value);
    *variable = (struct plan_pair){"BASH_ENV", xstrdup("$(yes)")};
    plan->program = "/bin/bash";
}

static void starve(const char *name, struct engine_stream *stream)
{
}

int main(int argc, char **argv)
{
    if (argc != 6) {
        fputs("Run this through scripts/test-kubernetes.\n", stderr);
        return 2;
    }
    cluster.proxy = argv[2];
    cluster.server = argv[3];
    cluster.options =
        (struct engine_options){.kubeconfig = argv[1], .namespace = argv[4], .overcommit = 8};
    return engine_contract_run(&(struct engine_rig){.image = argv[5],
                                                    .set_up = set_up,
                                                    .tear_down = tear_down,
                                                    .open = engine_open,
                                                    .turn = proxy_turn,
                                                    .plan_failure = plan_failure,
                                                    .plan_starvation = plan_starvation,
                                                    .starve = starve,
                                                    .kill = pods_delete,
                                                    .cut_connections = proxy_cut_connections,
                                                    .set_service = proxy_set_service});
}
