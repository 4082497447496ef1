/* A plan, as Docker's "create container" request. */
#pragma once

#include "manager/engine/docker/info.h"
#include "manager/engine/plan.h"

/* A new reference. */
json_t *docker_create_request(const struct sandbox_plan *plan, const struct docker_info *info);
