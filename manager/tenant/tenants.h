/* Who is calling, and what they may still do: keys, quotas and request rates. */
#pragma once

#include "common/tokens.h"
#include "manager/budget/budget.h"
#include "manager/policy/config.h"
#include "manager/store/store.h"
#include "manager/tenant/caller.h"

#define KEY_PREFIX "pdk_"
#define E2B_KEY_PREFIX "e2b_"

struct tenants;

struct tenants_options {
    const char *state_folder; /* where admin.key is, or is written */
    int64_t audit_retention_ms;
};

/* Takes `config`, even when it fails. */
struct tenants *tenants_open(struct event_base *base, struct store *store, struct config *config,
                             const struct tenants_options *options, struct error *err);
void tenants_close(struct tenants *tenants);

/* The config lasts until the next is set, so keep no pointer into it. Setting takes it. */
const struct config *tenants_config(const struct tenants *tenants);
void tenants_set_config(struct tenants *tenants, struct config *config);

/* `key` has either prefix, or is a session token (session_token.h), and may be NULL. */
bool tenants_authenticate(struct tenants *tenants, const char *key, struct caller *caller,
                          struct error *err);

/* For a token that was issued under a key: fails once that key is revoked or has expired. */
bool tenants_vouch(struct tenants *tenants, const char *key_id, struct caller *caller,
                   struct error *err);

/* A secret that depends only on `subject` and this daemon's state folder. */
struct token tenants_derive(const struct tenants *tenants, const char *subject, size_t digits);

/* The policy that the caller gets for `name`, or by default for NULL. Borrowed from the config. */
struct policy *tenants_policy_for(const struct tenants *tenants, const struct caller *caller,
                                  const char *name, struct error *err);

/* Counts a request against the tenant's rate and its share of connections. If it is let in,
 * tenants_request_end() must follow. */
bool tenants_request_begin(struct tenants *tenants, const struct caller *caller, struct error *err);
void tenants_request_end(struct tenants *tenants, const struct caller *caller);

/* The tenant's part of the memory that is held for clients. It lasts until tenants_close(). */
struct share *tenants_share(struct tenants *tenants, const char *tenant);

/* Whether one more session of this size is within the quotas. Below, `user` may be NULL. */
bool tenants_allow_session(struct tenants *tenants, const char *tenant, const char *user,
                           int64_t memory, struct error *err);

/* `count` is 1 when a session begins to hold its quota, and -1 when it stops. */
void tenants_count_session(struct tenants *tenants, const char *tenant, const char *user,
                           int64_t memory, int count);

/* Never NULL: a tenant that a reload removed has no limits left to meet. Borrowed from the config.
 */
const struct tenant *tenants_limits(const struct tenants *tenants, const char *name);

/* False once today's CPU time is used up. */
bool tenants_allow_cpu(struct tenants *tenants, const char *tenant, struct error *err);
bool tenants_have_cpu_quota(const struct tenants *tenants, const char *tenant);
