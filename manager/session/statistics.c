#include "manager/session/statistics.h"

const int64_t bucket_bounds_ms[BUCKET_COUNT] = {1,   5,    10,   25,   50,    100,   250,
                                                500, 1000, 2500, 5000, 10000, 60000, 300000};

struct statistics *statistics_new(void)
{
    return xcalloc(1, sizeof(struct statistics));
}

void statistics_free(struct statistics *statistics)
{
    for (struct policy_statistics *entry = statistics->first, *next; entry; entry = next) {
        next = entry->next;
        free(entry->policy);
        free(entry);
    }
    free(statistics);
}

static struct policy_statistics *entry_for(struct statistics *statistics, const char *policy)
{
    struct policy_statistics **place = &statistics->first;

    while (*place && !equal((*place)->policy, policy))
        place = &(*place)->next;
    if (!*place) {
        *place = xcalloc(1, sizeof **place);
        (*place)->policy = xstrdup(policy);
    }
    return *place;
}

static void histogram_add(struct histogram *histogram, int64_t ms)
{
    for (int i = 0; i < BUCKET_COUNT; i++)
        histogram->at_most[i] += ms <= bucket_bounds_ms[i];
    histogram->count++;
    histogram->sum_ms += ms;
}

void statistics_note_lease(struct statistics *statistics, const char *policy, bool warm,
                           int64_t waited_ms)
{
    struct policy_statistics *entry = entry_for(statistics, policy);

    entry->warm_leases += warm;
    entry->cold_leases += !warm;
    histogram_add(&entry->lease_wait, waited_ms);
}

void statistics_note_refusal(struct statistics *statistics, const char *policy)
{
    entry_for(statistics, policy)->refusals++;
}

void statistics_note_execution(struct statistics *statistics, const char *policy,
                               enum cell_status status, int64_t duration_ms)
{
    struct policy_statistics *entry = entry_for(statistics, policy);

    entry->outcomes[status]++;
    histogram_add(&entry->execution_time, duration_ms);
}

void statistics_note_save(struct statistics *statistics, const char *policy, bool went_well,
                          int64_t duration_ms)
{
    struct policy_statistics *entry = entry_for(statistics, policy);

    if (went_well)
        histogram_add(&entry->save_time, duration_ms);
    else
        entry->failed_saves++;
}

void statistics_note_wake(struct statistics *statistics, const char *policy, bool went_well,
                          int64_t duration_ms)
{
    struct policy_statistics *entry = entry_for(statistics, policy);

    if (went_well)
        histogram_add(&entry->wake_time, duration_ms);
    else
        entry->failed_wakes++;
}

void statistics_note_connection(struct statistics *statistics, const char *policy,
                                const struct connection_report *report)
{
    struct traffic *traffic = &entry_for(statistics, policy)->traffic[report->kind];
    enum verdict verdict = VERDICT_OK;

    if (report->problem)
        verdict = report->problem->kind == ERR_UNAVAILABLE ? VERDICT_FAILED : VERDICT_REFUSED;
    traffic->connections[verdict]++;
    traffic->sent += report->sent;
    traffic->received += report->received;
}
