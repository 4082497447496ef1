/* The record of what was done: the audit log, and each tenant's usage by UTC day. Neither delays a
 * reply. Audit events are stored within a moment, and usage within a few seconds. */
#pragma once

#include "manager/tenant/tenants.h"

/* Only `action` and `result` are required. */
struct audit_event {
    const char *tenant, *key_id, *action, *session, *policy, *result;
    json_t *detail; /* taken; never a secret */
};

void audit_record(struct tenants *tenants, const struct audit_event *event);

/* Takes {tenant?, session?, action?, since_ms?, after?, limit}. The rows go to audit_describe(). */
void audit_query(struct tenants *tenants, json_t *filter, store_done_fn *done, void *arg);

/* A new array of events as the API shows them, oldest first. */
json_t *audit_describe(const json_t *rows);

struct usage {
    int64_t sessions, executions, execution_ms, session_ms, cpu_ms;
    int64_t uploaded_bytes, downloaded_bytes;
};

void usage_add(struct tenants *tenants, const char *tenant, const struct usage *usage);

/* Takes {tenant?, since?, until?}, with days as YYYY-MM-DD. The rows are as the API shows them. */
void usage_query(struct tenants *tenants, json_t *filter, bool by_day, store_done_fn *done,
                 void *arg);
