/* A policy: what one kind of sandbox runs and may use. Validated, immutable and reference-counted.
 * Nothing in it can switch the lock-down off. */
#pragma once

#include "common/error.h"
#include "common/json.h"
#include "manager/policy/network.h"
#include "manager/policy/placement.h"

/* The least memory that leaves room for a kernel and some files. */
#define LEAST_MEMORY (72 * MIB)

#define WHEELHOUSE "/opt/wheelhouse" /* where a sandbox sees it */

struct limits {
    int64_t memory, workspace, output, results; /* bytes */
    int64_t millicpus, pids;
    int64_t execution_ms, idle_ms, lifetime_ms;
    bool workspace_on_disk; /* where its files do not count as memory */
};

/* A folder, and where a sandbox sees it, read-only. */
struct dataset {
    struct folder_source source;
    char *at;
};

struct datasets {
    struct dataset *items;
    size_t count;
};

struct policy {
    int references;
    char *name, *image;
    char *runtime; /* NULL for the engine's default */
    struct placement placement;
    int64_t warm, max;
    int64_t wait_ms, max_wait_ms; /* for a place: by default, and if a request asks for longer */
    struct limits limits;
    json_t *preload;                  /* module names */
    json_t *allowed_imports;          /* module names; NULL allows all */
    struct folder_source *wheelhouse; /* or NULL */
    char *index;                      /* the URL that pip installs from; or NULL */
    struct network *network;          /* or NULL */
    struct datasets datasets;
    bool snapshot;
    bool standby;    /* a cell that kills its kernel is rolled back */
    int64_t keep_ms; /* how long a saved session lasts after its last use; 0 allows no saving */
    bool audit_code; /* the audit log gets code in full, not only its hash */
};

/* `source` names the text in errors, which read "SOURCE:LINE: what is wrong; the fix". */
struct policy *policy_parse(const char *name, const char *source, const char *text, size_t size,
                            struct error *err);

struct policy *policy_retain(struct policy *policy);
void policy_release(struct policy *policy); /* accepts NULL */

/* A copy with one reference, which the caller may change until it shares it. */
struct policy *policy_copy(const struct policy *policy);

/* Whether a container made for one policy is just what the other would make. */
bool policy_same_container(const struct policy *a, const struct policy *b);

/* Whether it names a claim or a placement. */
bool policy_needs_cluster(const struct policy *policy);

/* New references, in the API's form. */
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
