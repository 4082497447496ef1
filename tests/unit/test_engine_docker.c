/* The contract on this machine's Docker, reached through a proxy of its socket that can be cut.
 * It needs the sandbox image, so scripts/test runs it after building that, and CTest does not. */
#include <stdio.h>
#include <sys/un.h>

#include "manager/engine/docker/docker.h"
#include "manager/engine/docker/host.h"
#include "tests/unit/cuttable_proxy.h"
#include "tests/unit/unit.h"

static struct docker_host host;
static struct event_base *loop;
static char folder[32], socket_path[64];

static struct socket_address address_of(const char *path)
{
    struct socket_address address = {.storage.ss_family = AF_UNIX,
                                     .size = sizeof(struct sockaddr_un)};
    struct sockaddr_un *local = (struct sockaddr_un *)&address.storage;

    copy_text(local->sun_path, sizeof local->sun_path, path);
    return address;
}

static void set_up(struct event_base *base)
{
    loop = base;
    copy_text(folder, sizeof folder, "/tmp/paddock-XXXXXX");
    assert_non_null(mkdtemp(folder));
    snprintf(socket_path, sizeof socket_path, "%s/docker.sock", folder);
    proxy_start(base, address_of(socket_path), address_of(host.address + strlen("unix://")));
}

static void tear_down(const char *instance)
{
    scoped_free char *command =
        xasprintf("own='--quiet --filter label=" INSTANCE_LABEL "=%s'; "
                  "docker ps --all $own | xargs -r docker rm --force >/dev/null; "
                  "docker volume ls $own | xargs -r docker volume rm >/dev/null",
                  instance);

    proxy_set_service(SERVICE_GONE);
    rmdir(folder);
    assert_int_equal(system(command), 0);
}

static struct engine *engine_open(void)
{
    return docker_new(loop, socket_path);
}

static void container_kill(const char *name)
{
    scoped_free char *command = xasprintf("docker kill %s >/dev/null", name);

    assert_int_equal(system(command), 0);
}

int main(void)
{
    const char *image = getenv("PADDOCK_TEST_IMAGE");
    struct error err;

    /* The second points the docker command at the same engine. */
    if (!docker_host_find(&host, &err) || !docker_kind.prepare_image_build(&err)) {
        fprintf(stderr, "%s\n", err.text);
        return 1;
    }
    return engine_contract_run(&(struct engine_rig){.image = image ? image : "paddock/python:3.13",
                                                    .set_up = set_up,
                                                    .tear_down = tear_down,
                                                    .open = engine_open,
                                                    .turn = proxy_turn,
                                                    .plan_failure = host_plan_failure,
                                                    .plan_starvation = host_plan_starvation,
                                                    .starve = host_starve,
                                                    .kill = container_kill,
                                                    .cut_connections = proxy_cut_connections,
                                                    .set_service = proxy_set_service});
}
