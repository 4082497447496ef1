/* A request may tighten its policy, and never loosen it. */
#pragma once

#include "manager/policy/policy.h"

/* Zero or NULL leaves the policy's own value. */
struct tightening {
    int64_t memory, ttl_ms, timeout_ms;
    json_t *allowed_imports;
    json_t *network; /* a narrowing: see reach.h */
};

/* Refuses anything looser than the policy, quoting the policy's limit. A narrowing cannot be. */
bool policy_permits(const struct policy *policy, const struct tightening *wanted,
                    struct error *err);
/* Whether sessions may be saved. `purpose` completes "a session must be saved ...". */
bool policy_permits_keeping(const struct policy *policy, const char *purpose, struct error *err);

/* For what an earlier policy permitted: tightens it until this one does too. It replaces the list
 * of modules, of which `wanted` holds a reference. */
void policy_confine(const struct policy *policy, struct tightening *wanted);

bool limits_permit_timeout(const struct limits *limits, int64_t timeout_ms, struct error *err);
