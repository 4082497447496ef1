/* A policy: what one kind of sandbox runs and may use. Validated, immutable and reference-counted.
 * Nothing in it can switch the lock-down off. */
#pragma once

#include "common/error.h"
#include "common/json.h"

struct limits {
    int64_t memory, workspace, output, results; /* bytes */
    int64_t millicpus, pids;
    int64_t execution_ms, idle_ms, lifetime_ms;
};

struct policy {
    int references;
    char *name, *image;
    char *runtime; /* NULL for the engine's default */
    int64_t warm, max, wait_ms;
    struct limits limits;
    json_t *preload;         /* module names */
    json_t *allowed_imports; /* module names; NULL allows all */
    char *wheelhouse;        /* a folder on the engine's host; or NULL */
    json_t *datasets;        /* {host, at} objects */
    bool snapshot;
    bool audit_code; /* the audit log gets code in full, not only its hash */
};

/* The sizes of a container's three writable mounts. They count as memory, so together they leave
 * room for a new kernel even when they are full. */
struct mounts {
    int64_t workspace, tmp, shm;
};

/* `source` names the text in errors, which read "SOURCE:LINE: what is wrong; the fix". */
struct policy *policy_parse(const char *name, const char *source, const char *text, size_t size,
                            struct error *err);

struct policy *policy_retain(struct policy *policy);
void policy_release(struct policy *policy); /* accepts NULL */

struct mounts policy_mounts(const struct policy *policy);

/* Whether a container made for one policy is just what the other would make. */
bool policy_same_container(const struct policy *a, const struct policy *b);

/* New references, in the API's form. */
json_t *policy_describe(const struct policy *policy);
json_t *policy_dataset_paths(const struct policy *policy);
json_t *limits_describe(const struct limits *limits);
struct limits limits_from_description(const json_t *description);

/* A policy's or a tenant's name: 1 to 63 of a-z, A-Z, 0-9, '-', '_' and '.', starting with a letter
 * or a digit. */
bool name_is_valid(const char *name);

/* "numpy,pandas". The caller frees it. */
char *module_list_text(const json_t *modules);

/* A dotted Python name, such as "matplotlib.pyplot". */
bool module_name_is_valid(const char *name);
