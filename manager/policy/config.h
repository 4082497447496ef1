/* A policies folder: one policy per NAME.yaml, and an optional tenants.yaml. It loads whole or not
 * at all, and is immutable. */
#pragma once

#include "manager/policy/policy.h"

#define DEFAULT_TENANT "default" /* the only tenant, when there is no tenants.yaml */
#define ADMIN_TENANT "admin"     /* owns the admin key's sessions, when there is one */

/* A limit of 0 is no limit. */
struct tenant {
    char *name;
    json_t *policies; /* names; the first is the default */
    int64_t sessions, memory, storage, requests_per_second, cpu_ms_per_day;
    int64_t sessions_per_user, storage_per_user;
};

struct config {
    struct policy **policies; /* sorted by name */
    size_t policy_count;
    struct tenant *tenants; /* the last is the admin key's, which may use every policy */
    size_t tenant_count;
    bool has_tenants_file;
};

struct config *config_load(const char *folder, struct error *err);
void config_free(struct config *config); /* accepts NULL */

/* Both are borrowed, and NULL if there is none of that name. */
struct policy *config_policy(const struct config *config, const char *name);
const struct tenant *config_tenant(const struct config *config, const char *name);

/* The policy that a tenant gets by asking for `name`, or for its default with NULL. Borrowed. */
struct policy *config_policy_for(const struct config *config, const struct tenant *tenant,
                                 const char *name, struct error *err);

/* The rest are steps of config_load(). */

/* The new tenant has only a name, and moves when the next is added. */
struct tenant *config_add_tenant(struct config *config, const char *name);

/* Adds the tenants in `text` to a config that has its policies. */
bool config_parse_tenants(struct config *config, const char *source, const char *text, size_t size,
                          struct error *err);
