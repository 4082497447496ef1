/* What Docker's replies mean, across its versions, cgroup v1 and v2, and rootless engines. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* From GET /version: the N of the API version 1.N to speak, or -1. */
int docker_version_choose(const json_t *version, struct error *err);

/* From GET /version and GET /info: the result of the engine's `probe`. */
json_t *docker_info_summarise(const json_t *version, const json_t *info, const char *api_version);

/* From GET /events: the result of its `inspect`. */
json_t *docker_events_summarise(const char *events);

bool docker_warning_drops_a_limit(const char *warning);
