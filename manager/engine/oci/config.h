/* A plan as an OCI runtime's config.json. */
#pragma once

#include "manager/engine/oci/syscalls.h"
#include "manager/engine/plan.h"

/* What the plan's names stand for on this host. */
struct config_places {
    const char *root, *cgroup;
    const char *volume, *disk; /* folders; each NULL if the plan has none */
    bool is_in_cgroup;         /* the runtime is started there */
    bool is_for_crun;
};

/* A new object, which shares the filter's values. Its environment has only the plan's variables. */
json_t *config_make(const struct sandbox_plan *plan, const struct config_places *places,
                    const struct syscall_filter *filter);

/* Adds the image's variables that the plan does not set. */
void config_add_environment(json_t *config, const json_t *variables);
