/* What Docker's replies mean, across its versions, cgroup v1 and v2, and rootless engines. */
#pragma once

#include "manager/engine/engine.h"

struct docker_info {
    char *version, *kernel, *summary;
    int64_t cpus, memory;
    bool has_cgroup_v2, has_selinux, is_unconfined_by_default;
    json_t *runtimes;       /* Docker's own object, by name; or NULL */
    const char *unsuitable; /* why no policy can ever run on it; or NULL */
    char *cannot_enforce;   /* the first guard that it lacks, and the fix; or NULL */
};

/* From GET /version: the N of the API version 1.N to speak, or -1. */
int docker_version_choose(const json_t *version, struct error *err);

/* From GET /version and GET /info. */
struct docker_info docker_info_read(const json_t *version, const json_t *info);
void docker_info_clear(struct docker_info *info); /* accepts one that is all zero */

/* From GET /events, for a container that is not running. */
struct container_fate docker_fate_read(const char *events);

bool docker_warning_drops_a_limit(const char *warning);
