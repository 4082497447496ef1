/* A plan's volume, and its disk, which is a volume that is named after its container. */
#pragma once

#include "common/error.h"
#include "common/json.h"
#include "manager/engine/plan.h"

/* All zero if the plan has none. */
struct volume {
    char *entry, *data; /* as in root.h */
    json_t *record;
    int owner;
};

struct volume volume_of_plan(const char *root, const struct sandbox_plan *plan);
struct volume disk_of_plan(const char *root, const struct sandbox_plan *plan);
void volume_clear(struct volume *volume);

/* If it is missing. It blocks. */
bool volume_make(const struct volume *volume, struct error *err);
