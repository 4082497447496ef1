/* A request may tighten its policy, and never loosen it. */
#pragma once

#include "manager/policy/policy.h"

/* Zero or NULL leaves the policy's own value. */
struct tightening {
    int64_t memory, ttl_ms, timeout_ms;
    json_t *allowed_imports;
};

/* Refuses anything looser than the policy, quoting the policy's limit. */
bool policy_permits(const struct policy *policy, const struct tightening *wanted,
                    struct error *err);
bool limits_permit_timeout(const struct limits *limits, int64_t timeout_ms, struct error *err);
