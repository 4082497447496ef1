/* Prometheus text. Policy names need no escaping: name_is_valid() allows nothing that would. */
#include <inttypes.h>
#include <stdio.h>

#include "manager/api/native/native.h"
#include "manager/session/statistics.h"

static void family_begin(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP paddock_%s %s\n# TYPE paddock_%s %s\n", name, help, name, type);
}

static void gauge_write(FILE *out, const char *name, const char *help, int64_t value)
{
    family_begin(out, name, "gauge", help);
    fprintf(out, "paddock_%s %" PRId64 "\n", name, value);
}

#define AT(member) offsetof(struct subpool_report, member)

static void pools_write(FILE *out, const struct pool_report *report)
{
    static const struct {
        const char *name;
        size_t offset;
        const char *help;
    } gauges[] = {
        {"pool_warm", AT(warm), "Sandboxes ready to be leased."},
        {"pool_warm_target", AT(warm_target), "Sandboxes that the policy keeps warm."},
        {"pool_starting", AT(starting), "Sandboxes being started."},
        {"pool_leased", AT(leased), "Sandboxes in use."},
        {"pool_max", AT(max), "The most sandboxes that the policy allows."},
        {"pool_waiting", AT(waiting), "Requests waiting for a sandbox."},
    };

    gauge_write(out, "engine_up", "Whether the container engine answers.", !report->engine_problem);
    gauge_write(out, "memory_committed_bytes", "The memory limits of all sessions.",
                report->memory.committed);
    gauge_write(out, "memory_budget_bytes", "The most that those limits may total.",
                report->memory.budget);
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        family_begin(out, gauges[i].name, "gauge", gauges[i].help);
        for (size_t n = 0; n < report->count; n++) {
            const struct subpool_report *subpool = &report->subpools[n];
            const int64_t *value = (const void *)((const char *)subpool + gauges[i].offset);
            fprintf(out, "paddock_%s{policy=\"%s\"} %" PRId64 "\n", gauges[i].name, subpool->policy,
                    *value);
        }
    }
}

static void histogram_write(FILE *out, const char *name, const char *policy,
                            const struct histogram *histogram)
{
    for (int i = 0; i < BUCKET_COUNT; i++)
        fprintf(out, "paddock_%s_bucket{policy=\"%s\",le=\"%g\"} %" PRId64 "\n", name, policy,
                (double)bucket_bounds_ms[i] / 1000, histogram->at_most[i]);
    fprintf(out, "paddock_%s_bucket{policy=\"%s\",le=\"+Inf\"} %" PRId64 "\n", name, policy,
            histogram->count);
    fprintf(out, "paddock_%s_sum{policy=\"%s\"} %.3f\n", name, policy,
            (double)histogram->sum_ms / 1000);
    fprintf(out, "paddock_%s_count{policy=\"%s\"} %" PRId64 "\n", name, policy, histogram->count);
}

static void statistics_write(FILE *out, const struct statistics *statistics)
{
    const struct policy_statistics *entry;

    family_begin(out, "leases_total", "counter", "Leases, by whether their sandbox was warm.");
    for (entry = statistics->first; entry; entry = entry->next) {
        for (int warm = 0; warm < 2; warm++)
            fprintf(out, "paddock_leases_total{policy=\"%s\",start=\"%s\"} %" PRId64 "\n",
                    entry->policy, warm ? "warm" : "cold",
                    warm ? entry->warm_leases : entry->cold_leases);
    }
    family_begin(out, "lease_refusals_total", "counter", "Sessions that could not be had.");
    for (entry = statistics->first; entry; entry = entry->next)
        fprintf(out, "paddock_lease_refusals_total{policy=\"%s\"} %" PRId64 "\n", entry->policy,
                entry->refusals);
    family_begin(out, "executions_total", "counter", "Executions, by how they ended.");
    for (entry = statistics->first; entry; entry = entry->next) {
        for (int i = 0; i < STATUS_COUNT; i++)
            fprintf(out, "paddock_executions_total{policy=\"%s\",status=\"%s\"} %" PRId64 "\n",
                    entry->policy, execution_statuses[i], entry->outcomes[i]);
    }
    family_begin(out, "lease_wait_seconds", "histogram", "From a request to its sandbox.");
    for (entry = statistics->first; entry; entry = entry->next)
        histogram_write(out, "lease_wait_seconds", entry->policy, &entry->lease_wait);
    family_begin(out, "execution_seconds", "histogram", "From sending a cell to its end.");
    for (entry = statistics->first; entry; entry = entry->next)
        histogram_write(out, "execution_seconds", entry->policy, &entry->execution_time);
}

void native_metrics(struct http_request *request)
{
    const struct api *api = api_of(request);
    scoped_free struct pool_report *report = api->report_pools(api->daemon);
    scoped_free char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    pools_write(out, report);
    statistics_write(out, sessions_statistics(api->sessions));
    fclose(out);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", text, size);
}
