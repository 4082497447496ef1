/* The record of what was done: the audit log, and usage by tenant, user and UTC day. Neither delays
 * a reply. Audit events are stored within a moment, and usage within a few seconds. */
#pragma once

#include "manager/tenant/tenants.h"

/* Only `action` and `result` are required. */
struct audit_event {
    const char *tenant, *user, *key_id, *action, *session, *policy, *result;
    json_t *detail; /* taken; never a secret */
};

void audit_record(struct tenants *tenants, const struct audit_event *event);

/* Takes {tenant?, user?, session?, action?, since_ms?, after?, limit}. The rows go to
 * audit_describe(). */
void audit_query(struct tenants *tenants, json_t *filter, store_done_fn *done, void *arg);

/* A new array of events as the API shows them, oldest first. */
json_t *audit_describe(const json_t *rows);

struct usage {
    int64_t sessions, executions, execution_ms, session_ms, cpu_ms;
    int64_t uploaded_bytes, downloaded_bytes, saved_bytes;
    int64_t connections, sent_bytes, received_bytes;
};

/* `user` may be NULL. */
void usage_add(struct tenants *tenants, const char *tenant, const char *user,
               const struct usage *usage);

enum usage_grouping { BY_TENANT, BY_DAY, BY_USER };

/* Takes {tenant?, user?, since?, until?}, with days as YYYY-MM-DD. The rows are as the API shows
 * them. */
void usage_query(struct tenants *tenants, json_t *filter, enum usage_grouping grouping,
                 store_done_fn *done, void *arg);
