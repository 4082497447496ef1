/* The contract on this machine's crun or runc, whichever the PATH has. It needs root, the sandbox
 * image, and PADDOCK_TEST_OCI_ROOT to itself, so scripts/test-oci runs it, and CTest does not. */
#include <signal.h>
#include <stdio.h>

#include "common/paths.h"
#include "manager/engine/oci/oci.h"
#include "tests/unit/engine_contract.h"
#include "tests/unit/unit.h"

static const char *root;
static struct event_base *loop;

static void set_service(enum engine_service service)
{
    scoped_free char *present = xasprintf("%s/containers", root);
    scoped_free char *away = xasprintf("%s/away", root);

    if (service == SERVICE_WORKS)
        rename(away, present);
    else
        rename(present, away);
}

static void set_up(struct event_base *base)
{
    loop = base;
}

static struct engine *engine_open(void)
{
    struct engine_options options = {.oci_root = root, .oci_cgroup = "/paddock-oci-test"};
    struct error err;
    struct engine *engine = oci_kind.open(loop, &options, &err);

    if (!engine) {
        fprintf(stderr, "%s\n", err.text);
        exit(1);
    }
    return engine;
}

static void turn(void)
{
    event_base_loop(loop, EVLOOP_NONBLOCK);
    usleep(1000);
}

struct clearing {
    struct engine *engine;
    int calls;
};

static void removed(const struct error *err, void *arg)
{
    assert_null(err);
    ((struct clearing *)arg)->calls--;
}

static void listed(const char *const *names, size_t count, const struct error *err, void *arg)
{
    struct clearing *clearing = arg;

    clearing->calls += (int)count;
    for (size_t i = 0; i < count; i++)
        clearing->engine->ops->remove(clearing->engine, names[i], removed, clearing);
    removed(err, clearing);
}

static void tear_down(const char *instance)
{
    set_service(SERVICE_WORKS);
    struct clearing clearing = {.engine = engine_open(), .calls = 1};

    clearing.engine->ops->list(clearing.engine, instance, listed, &clearing);
    while (clearing.calls > 0)
        turn();
    clearing.engine->ops->free(clearing.engine);
}

static void container_kill(const char *name)
{
    scoped_free char *path = xasprintf("%s/containers/%s/pid", root, name);
    struct error err;
    scoped_free char *text = path_read(path, KIB, NULL, &err);
    pid_t pid = text ? (pid_t)strtol(text, NULL, 10) : 0;

    assert_true(pid > 1 && kill(pid, SIGKILL) == 0);
}

int main(void)
{
    const char *image = getenv("PADDOCK_TEST_IMAGE");

    root = getenv("PADDOCK_TEST_OCI_ROOT");
    if (!root) {
        fputs("Run this through scripts/test-oci.\n", stderr);
        return 1;
    }
    return engine_contract_run(&(struct engine_rig){.image = image ? image : "paddock/python:3.13",
                                                    .set_up = set_up,
                                                    .tear_down = tear_down,
                                                    .open = engine_open,
                                                    .turn = turn,
                                                    .plan_failure = host_plan_failure,
                                                    .plan_starvation = host_plan_starvation,
                                                    .starve = host_starve,
                                                    .kill = container_kill,
                                                    .set_service = set_service});
}
