/* The lock-down, as Docker's "create container" request. docs/security.md explains each part. */
#pragma once

#include "manager/engine/engine.h"

#define INSTANCE_LABEL "paddock.instance"

/* A new reference. `engine_info` is what the engine's `probe` gave. */
json_t *lockdown_request(const struct container_spec *spec, const json_t *engine_info);
