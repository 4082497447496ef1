/* Tenants' keys. Only a key's SHA-256 is kept: 160 random bits need no slower hash. */
#pragma once

#include "manager/tenant/tenants.h"

/* Runs once, from the loop, when the change is on the disk. `key` is borrowed, as the API shows
 * it, and NULL when `err` is set. Only a new key has its "key" field. */
typedef void key_done_fn(json_t *key, const struct error *err, void *arg);

struct key_request {
    const char *tenant; /* NULL for an operator's key, which sees them all and must be read-only */
    const char *name;   /* or NULL */
    const char *user;   /* limits it to that user's sessions and checkpoints; or NULL */
    bool read_only, asserts_users;
    int64_t lasts_ms; /* or 0 */
};

/* When these return false, `done` does not run. */
bool key_create(struct tenants *tenants, const struct caller *by, const struct key_request *request,
                key_done_fn *done, void *arg, struct error *err);

/* The key stops working at once, even if that cannot be stored. */
bool key_revoke(struct tenants *tenants, const struct caller *by, const char *id, key_done_fn *done,
                void *arg, struct error *err);

json_t *keys_describe(const struct tenants *tenants);
