/* What this folder's files share. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "manager/tenant/ledger.h"

enum { KEY_DIGITS = 40, DAY_MS = 86400000 };

struct key {
    char id[24], tenant[64];
    struct token hash;
    char *name, *user;                          /* each may be NULL */
    int64_t created_ms, expires_ms, revoked_ms; /* 0 for never */
    bool read_only, asserts_users;
    UT_hash_handle by_hash, by_id;
};

/* One user's part of an account. It is dropped once it has nothing to count or to store. */
struct member {
    char *user; /* empty for what belongs to none */
    int64_t sessions;
    struct usage unsaved;
    UT_hash_handle hh;
};

/* What a tenant is using. It outlives reloads, and even the tenant's place in the config. */
struct account {
    char *tenant;
    int64_t sessions, memory, requests;
    double request_tokens;
    int64_t tokens_at_ms;
    int64_t day, cpu_ms_today;
    struct member *members;
    struct share share;
    TAILQ_ENTRY(account) link;
};

struct tenants {
    struct store *store;
    struct config *config;
    struct token admin_hash, admin_id, secret;
    struct key *keys_by_hash, *keys_by_id;
    TAILQ_HEAD(, account) accounts;
    struct budget budget;
    struct event *upkeep;
    int64_t audit_retention_ms, prune_at_ms;
};

/* Its `day` is today. */
struct account *account_for(struct tenants *tenants, const char *tenant);

/* `user` may be NULL. Keep no pointer to it. */
struct member *member_for(struct account *account, const char *user);
void account_free(struct account *account);

bool keys_load(struct tenants *tenants, const char *state_folder, struct error *err);
void keys_free(struct tenants *tenants);

bool ledger_start(struct tenants *tenants, struct event_base *base, struct error *err);
void ledger_stop(struct tenants *tenants);
