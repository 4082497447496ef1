#include "manager/engine/engine.h"

#include "manager/engine/docker/docker.h"

const struct engine_kind *engine_chosen(void)
{
    return &docker_kind;
}
