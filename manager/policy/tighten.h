/* A request may tighten its policy, and never loosen it. */
#pragma once

#include "manager/policy/policy.h"

/* The least memory that leaves room for a kernel and some files. */
#define LEAST_MEMORY (72 * MIB)

/* Zero or NULL leaves the policy's own value. */
struct tightening {
    int64_t memory, ttl_ms, timeout_ms;
    json_t *allowed_imports;
};

/* Refuses anything looser than the policy, quoting the policy's limit. */
bool policy_permits(const struct policy *policy, const struct tightening *wanted,
                    struct error *err);
bool limits_permit_timeout(const struct limits *limits, int64_t timeout_ms, struct error *err);

/* Whether the policy's own mounts and preloads fit in `memory`, so that a warm container can be
 * cut down to it. */
bool policy_fits_in(const struct policy *policy, int64_t memory);

/* A new policy with that much memory, and mounts and preloads that fit in it. */
struct policy *policy_with_memory(const struct policy *policy, int64_t memory);

/* A new policy for the container that makes this one's snapshot: the same image, runtime and CPUs,
 * memory enough, and none of the team's data. */
struct policy *policy_for_snapshot(const struct policy *policy);
