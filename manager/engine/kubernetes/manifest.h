/* A plan as a pod, which the `restricted` Pod Security level admits. */
#pragma once

#include "manager/engine/plan.h"

#define CONTAINER_NAME "sandbox"
#define NAME_ANNOTATION "paddock.name" /* the plan's own, which a pod's name may not spell */

struct manifest_settings {
    double overcommit;          /* a pod requests its limits divided by this */
    const char *snapshot_claim; /* holds the plan's `volume`, as a folder */
};

json_t *pod_manifest(const struct sandbox_plan *plan, const struct manifest_settings *settings);

/* The name in lower case, with a dash for anything but a letter or a digit. The caller frees it. */
char *pod_name_of(const char *name);
