#include "manager/pool/report.h"

#include <stdio.h>

#include "manager/pool/internal.h"

/* One that is not in use, if there is any such, since that is what an operator needs to hear of. */
static const struct local_snapshot *snapshot_to_report(const struct subpool *subpool)
{
    const struct local_snapshot *local;

    TAILQ_FOREACH(local, &subpool->snapshots, link) {
        if (!local->is_in_use)
            return local;
    }
    return TAILQ_FIRST(&subpool->snapshots);
}

static void snapshot_report(const struct subpool *subpool, struct subpool_report *report)
{
    const struct local_snapshot *local = snapshot_to_report(subpool);
    const char *reason =
        local ? snapshot_explain(local->snapshot) : subpool_snapshot_obstacle(subpool);

    report->uses_snapshot = local && local->is_in_use;
    if (local && local->node && !local->is_in_use)
        snprintf(report->snapshot_reason, sizeof report->snapshot_reason, "on node %s, %s",
                 local->node, reason);
    else
        copy_text(report->snapshot_reason, sizeof report->snapshot_reason,
                  reason ? reason : "it is made when the policy is first used");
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
                                    .waiting = subpool->waiting};

    snapshot_report(subpool, &report);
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
    *report = (struct pool_report){
        .instance = pool->instance,
        .engine_name = pool->engine->name,
        .engine_version = pool->engine->facts.version,
        .engine_problem = pool->engine_problem.kind ? pool->engine_problem.text : NULL,
        .memory = {.host = memory_of_host(pool),
                   .available = memory_available(pool),
                   .committed = pool->committed,
                   .budget = memory_is_budgeted(pool) ? memory_budget(pool) : 0}};
    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (subpool->policy || subpool->counts[SLOT_LEASED] > 0)
            report->subpools[report->count++] = subpool_report(subpool);
    }
    return report;
}
