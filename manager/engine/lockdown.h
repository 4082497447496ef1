/* The lock-down, as Docker's "create container" request. docs/security.md explains each part. */
#pragma once

#include "manager/engine/engine.h"

#define INSTANCE_LABEL "paddock.instance"

/* A new reference. Docker refuses a CPU limit above `host_cpus`, so it is held to that. */
json_t *lockdown_request(const struct container_spec *spec, int64_t host_cpus);
