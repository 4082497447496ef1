#include "manager/engine/docker/docker.h"

#include "manager/engine/docker/host.h"
#include "manager/engine/docker/internal.h"

static void docker_free(struct engine *engine)
{
    struct docker *docker = (struct docker *)engine;

    transport_free(docker->transport);
    json_decref(docker->version);
    docker_info_clear(&docker->info);
    free(docker->cpu_features);
    free(docker);
}

struct engine *docker_new(struct event_base *base, const char *socket_path)
{
    static const struct engine_ops ops = {
        .probe = docker_probe,
        .ping = docker_ping,
        .capacity = docker_capacity,
        .can_enforce = docker_can_enforce,
        .advise = docker_advise,
        .image = docker_image,
        .launch = docker_launch,
        .abandon = docker_abandon,
        .connect = docker_connect,
        .inspect = docker_inspect,
        .set_memory = docker_set_memory,
        .usage = docker_usage,
        .remove = docker_remove,
        .list = docker_list,
        .remove_volume = docker_remove_volume,
        .list_volumes = docker_list_volumes,
        .free = docker_free,
    };
    struct docker *docker = xcalloc(1, sizeof *docker);

    *docker = (struct docker){.engine = {.ops = &ops, .name = docker_kind.name},
                              .base = base,
                              .transport = transport_new(base, socket_path)};
    LIST_INIT(&docker->launches);
    return &docker->engine;
}

static bool host_is_local(const struct docker_host *host, struct error *err)
{
    if (starts_with(host->address, "unix://"))
        return true;
    if (*host->context)
        return error_set(err, ERR_INVALID,
                         "Docker's context \"%s\" is at \"%.200s\", but Paddock needs the engine's "
                         "unix socket; run it on that host, or set DOCKER_CONTEXT=default",
                         host->context, host->address);
    return error_set(err, ERR_INVALID,
                     "DOCKER_HOST is \"%.200s\", but Paddock needs the engine's unix socket; run "
                     "it on the Docker host, with DOCKER_HOST=unix:///path/to/docker.sock",
                     host->address);
}

static struct engine *docker_open(struct event_base *base, const struct engine_options *options,
                                  struct error *err)
{
    struct docker_host host;

    if (!docker_host_find(&host, err) || !host_is_local(&host, err))
        return NULL;
    return docker_new(base, host.address + strlen("unix://"));
}

/* The docker command follows a context by itself, but does not look for a socket as we do when
 * there is none. */
static bool docker_prepare_image_build(struct error *err)
{
    struct docker_host host;

    if (!docker_host_find(&host, err))
        return false;
    if (!*host.context)
        setenv("DOCKER_HOST", host.address, 1);
    return true;
}

const struct engine_kind docker_kind = {
    .id = "docker",
    .name = "Docker",
    .help = "DOCKER_HOST, or else the Docker context, names the engine's unix socket.",
    .open = docker_open,
    .prepare_image_build = docker_prepare_image_build,
};
