/* The pool's state at one moment, for operators. Its texts are borrowed from the pool, so it is
 * used and freed before the loop turns again. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct pool;

struct subpool_report {
    const char *policy, *image;
    int64_t warm, warm_target, starting, leased, max, waiting;
    struct error problem; /* why it gives no sandboxes, or a preload failed; else kind 0 */
    bool uses_snapshot;
    char snapshot_reason[1100];
};

struct pool_report {
    const char *instance, *engine_name, *engine_version;
    const char *engine_problem; /* NULL while it answers */
    struct {
        int64_t host, available, committed, budget; /* in a cluster, all but `committed` may be 0 */
    } memory;
    size_t count;
    struct subpool_report subpools[]; /* each policy's, and a removed one's while it has leases */
};

/* The caller frees it, with free(). */
struct pool_report *pool_report(const struct pool *pool);
