/* Counts since the daemon started, per policy, for its metrics. */
#pragma once

#include "manager/network/report.h"
#include "manager/sandbox/reply_cell.h"

enum { BUCKET_COUNT = 14 };

extern const int64_t bucket_bounds_ms[BUCKET_COUNT];

struct histogram {
    int64_t at_most[BUCKET_COUNT]; /* cumulative */
    int64_t count, sum_ms;
};

enum verdict { VERDICT_OK, VERDICT_REFUSED, VERDICT_FAILED, VERDICT_COUNT };

struct traffic {
    int64_t connections[VERDICT_COUNT];
    int64_t sent, received;
};

struct policy_statistics {
    char *policy;
    int64_t warm_leases, cold_leases, refusals;
    int64_t outcomes[STATUS_COUNT];
    int64_t failed_saves, failed_wakes;
    struct traffic traffic[CONNECTION_KINDS];
    struct histogram lease_wait, execution_time, save_time, wake_time;
    struct policy_statistics *next;
};

struct statistics {
    struct policy_statistics *first;
};

struct sessions;

const struct statistics *sessions_statistics(const struct sessions *sessions);

/* What is kept on the disk now. */
struct holdings {
    int64_t asleep, checkpoints, bytes;
};

struct holdings sessions_holdings(const struct sessions *sessions, const char *tenant);
int64_t sessions_stored_bytes(const struct sessions *sessions, const char *tenant,
                              const char *user);

struct statistics *statistics_new(void);
void statistics_free(struct statistics *statistics);

void statistics_note_lease(struct statistics *statistics, const char *policy, bool warm,
                           int64_t waited_ms);
void statistics_note_refusal(struct statistics *statistics, const char *policy);
void statistics_note_execution(struct statistics *statistics, const char *policy,
                               enum cell_status status, int64_t duration_ms);

void statistics_note_save(struct statistics *statistics, const char *policy, bool went_well,
                          int64_t duration_ms);
void statistics_note_wake(struct statistics *statistics, const char *policy, bool went_well,
                          int64_t duration_ms);
void statistics_note_connection(struct statistics *statistics, const char *policy,
                                const struct connection_report *report);
