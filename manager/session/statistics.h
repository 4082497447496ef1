/* Counts since the daemon started, per policy, for its metrics. */
#pragma once

#include "manager/sandbox/reply_cell.h"

enum { BUCKET_COUNT = 14 };

extern const int64_t bucket_bounds_ms[BUCKET_COUNT];

struct histogram {
    int64_t at_most[BUCKET_COUNT]; /* cumulative */
    int64_t count, sum_ms;
};

struct policy_statistics {
    char *policy;
    int64_t warm_leases, cold_leases, refusals;
    int64_t outcomes[STATUS_COUNT];
    struct histogram lease_wait, execution_time;
    struct policy_statistics *next;
};

struct statistics {
    struct policy_statistics *first;
};

struct sessions;

const struct statistics *sessions_statistics(const struct sessions *sessions);

struct statistics *statistics_new(void);
void statistics_free(struct statistics *statistics);

void statistics_note_lease(struct statistics *statistics, const char *policy, bool warm,
                           int64_t waited_ms);
void statistics_note_refusal(struct statistics *statistics, const char *policy);
void statistics_note_execution(struct statistics *statistics, const char *policy,
                               enum cell_status status, int64_t duration_ms);
