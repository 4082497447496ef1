/* Prometheus text. Policies' and tenants' names need no escaping: name_is_valid() allows nothing
 * that would. */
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

static void sample_write(FILE *out, const char *name, const char *label, const char *text,
                         int64_t value)
{
    fprintf(out, "paddock_%s{%s=\"%s\"} %" PRId64 "\n", name, label, text, value);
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
            sample_write(out, gauges[i].name, "policy", subpool->policy, *value);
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
        sample_write(out, "lease_refusals_total", "policy", entry->policy, entry->refusals);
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

static void saving_write(FILE *out, const struct statistics *statistics)
{
    const struct policy_statistics *entry;

    family_begin(out, "save_seconds", "histogram",
                 "From the start of a save until it is on the disk.");
    for (entry = statistics->first; entry; entry = entry->next)
        histogram_write(out, "save_seconds", entry->policy, &entry->save_time);
    family_begin(out, "wake_seconds", "histogram",
                 "From the use of a sleeping session until it runs.");
    for (entry = statistics->first; entry; entry = entry->next)
        histogram_write(out, "wake_seconds", entry->policy, &entry->wake_time);
    family_begin(out, "save_failures_total", "counter", "Saves that did not land.");
    for (entry = statistics->first; entry; entry = entry->next)
        sample_write(out, "save_failures_total", "policy", entry->policy, entry->failed_saves);
    family_begin(out, "wake_failures_total", "counter", "Wakes that were refused, or failed.");
    for (entry = statistics->first; entry; entry = entry->next)
        sample_write(out, "wake_failures_total", "policy", entry->policy, entry->failed_wakes);
}

static void traffic_write(FILE *out, const struct statistics *statistics)
{
    static const char *const kinds[CONNECTION_KINDS] = {"host", "service", "preview"};
    static const char *const verdicts[VERDICT_COUNT] = {"ok", "refused", "failed"};
    const struct policy_statistics *entry;

    family_begin(out, "connections_total", "counter", "Connections that have ended.");
    for (entry = statistics->first; entry; entry = entry->next) {
        for (int kind = 0; kind < CONNECTION_KINDS; kind++) {
            for (int i = 0; i < VERDICT_COUNT; i++)
                fprintf(
                    out,
                    "paddock_connections_total{policy=\"%s\",kind=\"%s\",verdict=\"%s\"} %" PRId64
                    "\n",
                    entry->policy, kinds[kind], verdicts[i], entry->traffic[kind].connections[i]);
        }
    }
    family_begin(out, "connection_bytes_total", "counter",
                 "What sandboxes sent and received on them.");
    for (entry = statistics->first; entry; entry = entry->next) {
        for (int kind = 0; kind < CONNECTION_KINDS; kind++) {
            for (int is_sent = 0; is_sent < 2; is_sent++)
                fprintf(out,
                        "paddock_connection_bytes_total{policy=\"%s\",kind=\"%s\",direction=\"%s\"}"
                        " %" PRId64 "\n",
                        entry->policy, kinds[kind], is_sent ? "sent" : "received",
                        is_sent ? entry->traffic[kind].sent : entry->traffic[kind].received);
        }
    }
}

static void holdings_write(FILE *out, const struct api *api)
{
    const struct config *config = tenants_config(api->tenants);
    scoped_free struct holdings *holdings = xcalloc(config->tenant_count, sizeof *holdings);

    for (size_t i = 0; i < config->tenant_count; i++)
        holdings[i] = sessions_holdings(api->sessions, config->tenants[i].name);
    family_begin(out, "stored_bytes", "gauge", "What saves and checkpoints take on the disk.");
    for (size_t i = 0; i < config->tenant_count; i++)
        sample_write(out, "stored_bytes", "tenant", config->tenants[i].name, holdings[i].bytes);
    family_begin(out, "tunnel_window_bytes", "gauge",
                 "What open connections take of their budget.");
    for (size_t i = 0; i < config->tenant_count; i++)
        sample_write(out, "tunnel_window_bytes", "tenant", config->tenants[i].name,
                     tenants_share(api->tenants, config->tenants[i].name)->held[STAGE_TUNNEL]);
    family_begin(out, "sessions_asleep", "gauge", "Sessions that have no sandbox.");
    for (size_t i = 0; i < config->tenant_count; i++)
        sample_write(out, "sessions_asleep", "tenant", config->tenants[i].name, holdings[i].asleep);
    family_begin(out, "checkpoints", "gauge", "Checkpoints that can start a session.");
    for (size_t i = 0; i < config->tenant_count; i++)
        sample_write(out, "checkpoints", "tenant", config->tenants[i].name,
                     holdings[i].checkpoints);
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
    saving_write(out, sessions_statistics(api->sessions));
    traffic_write(out, sessions_statistics(api->sessions));
    holdings_write(out, api);
    fclose(out);
    http_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", text, size);
}
