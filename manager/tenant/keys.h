/* Tenants' keys. Only a key's SHA-256 is kept: 160 random bits need no slower hash. */
#pragma once

#include "manager/tenant/tenants.h"

/* Runs once, from the loop, when the change is on the disk. `key` is borrowed, as the API shows
 * it, and NULL when `err` is set. Only a new key has its "key" field. */
typedef void key_done_fn(json_t *key, const struct error *err, void *arg);

/* `name` may be NULL, and `lasts_ms` 0 for no expiry. When these return false, `done` does not
 * run. */
bool key_create(struct tenants *tenants, const struct caller *by, const char *tenant,
                const char *name, int64_t lasts_ms, key_done_fn *done, void *arg,
                struct error *err);

/* The key stops working at once, even if that cannot be stored. */
bool key_revoke(struct tenants *tenants, const struct caller *by, const char *id, key_done_fn *done,
                void *arg, struct error *err);

json_t *keys_describe(const struct tenants *tenants);
