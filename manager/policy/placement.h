/* Where in a cluster a policy's sandboxes run, and where the folders that they mount come from. */
#pragma once

#include "common/json.h"

/* Each is NULL or 0 unless the policy gives it, and is passed to the cluster unread. */
struct placement {
    json_t *node_selector; /* labels */
    json_t *tolerations;   /* as in a pod */
    json_t *pull_secrets;  /* names */
    int64_t requested_millicpus;
};

/* A folder on the engine's host, or else a cluster's claim. */
struct folder_source {
    char *host, *claim;
    char *path; /* a folder inside the claim; NULL for all of it */
};

struct placement placement_copy(const struct placement *placement);
bool placement_equal(const struct placement *a, const struct placement *b);
void placement_clear(struct placement *placement);

struct folder_source folder_source_copy(const struct folder_source *source);
bool folder_source_equal(const struct folder_source *a, const struct folder_source *b);
void folder_source_clear(struct folder_source *source);

/* Of a namespace, a claim or a secret: up to 253 of a-z, 0-9, '-' and '.'. */
bool object_name_is_valid(const char *name);
