/* What Docker's replies mean, across its versions, cgroup v1 and v2, and rootless engines. */
#pragma once

#include "common/error.h"
#include "common/json.h"

/* From GET /version: the N of the API version 1.N to speak, or -1. */
int docker_version_choose(const json_t *version, struct error *err);

/* From GET /info and GET /events: the results of the engine's `probe` and `inspect`. */
json_t *docker_info_summarise(const json_t *info, const char *api_version);
json_t *docker_events_summarise(const char *events);

bool docker_warning_drops_a_limit(const char *warning);
