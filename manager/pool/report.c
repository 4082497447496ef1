#include "manager/pool/report.h"

#include "manager/pool/internal.h"

static const char *snapshot_reason(const struct subpool *subpool)
{
    if (subpool->snapshot)
        return snapshot_explain(subpool->snapshot);
    if (subpool->pool->options.no_snapshots)
        return "the daemon runs with --no-snapshots";
    return subpool_wants_snapshot(subpool) ? "it is made when the policy is first used"
                                           : "the policy turns it off";
}

static struct subpool_report subpool_report(const struct subpool *subpool)
{
    const struct policy *policy = subpool->policy;
    struct subpool_report report = {.policy = subpool->name,
                                    .image = policy ? policy->image : "",
                                    .warm = subpool->counts[SLOT_WARM],
                                    .warm_target = policy ? policy->warm : 0,
                                    .starting = subpool->counts[SLOT_STARTING] +
                                                subpool->counts[SLOT_PREPARING],
                                    .leased = subpool->counts[SLOT_LEASED],
                                    .max = policy ? policy->max : 0,
                                    .waiting = subpool->waiting,
                                    .uses_snapshot = subpool->uses_snapshot,
                                    .snapshot_reason = snapshot_reason(subpool)};

    if (subpool_is_well(subpool, &report.problem) && *subpool->preload_problem)
        error_set(&report.problem, ERR_INVALID, "%s", subpool->preload_problem);
    return report;
}

struct pool_report *pool_report(const struct pool *pool)
{
    const struct subpool *subpool;
    size_t most = 0;

    TAILQ_FOREACH(subpool, &pool->subpools, link)
        most++;
    struct pool_report *report = xcalloc(1, sizeof *report + most * sizeof *report->subpools);
    *report = (struct pool_report){.instance = pool->instance,
                                   .engine_name = pool->engine->name,
                                   .engine_version = pool->engine->facts.version,
                                   .engine_problem =
                                       pool->engine_problem.kind ? pool->engine_problem.text : NULL,
                                   .memory = {.host = memory_of_host(pool),
                                              .available = memory_available(pool),
                                              .committed = pool->committed,
                                              .budget = memory_budget(pool)}};
    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (subpool->policy || subpool->counts[SLOT_LEASED] > 0)
            report->subpools[report->count++] = subpool_report(subpool);
    }
    return report;
}
