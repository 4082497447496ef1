#include "manager/engine/engine.h"

#include "manager/engine/docker/docker.h"

const struct engine_kind *const default_engine = &docker_kind;
