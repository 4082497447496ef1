/* Which engine to talk to. It is the one that the docker command would choose, so that an image is
 * sought where it was built. */
#pragma once

#include "common/error.h"

struct docker_host {
    char address[512]; /* such as unix:///var/run/docker.sock */
    char context[128]; /* the Docker context that named it, or empty */
};

/* From DOCKER_HOST; else from the context that DOCKER_CONTEXT or `docker
 * context use` chose; else the first of the usual sockets that exists. */
bool docker_host_find(struct docker_host *host, struct error *err);
