/* What this folder's files share. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "common/wire/timer.h"
#include "manager/session/files.h"
#include "manager/session/statistics.h"
#include "manager/session/transcript.h"
#include "manager/tenant/ledger.h"

enum { ID_DIGITS = 24, BOOT_ID_SIZE = 40 };

enum session_state {
    SESSION_WAITING, /* for a sandbox */
    SESSION_STORING, /* it has one, but may not be acknowledged yet */
    SESSION_LIVE,
    SESSION_ENDED,
};

struct session {
    struct sessions *sessions;
    int references; /* the table's, and one for each store or engine call under way */
    char id[ID_DIGITS + 1];
    enum session_state state;

    /* What is stored. Times are on the session's own clock: see clock.c. */
    struct caller owner;
    char policy[64], container[96];
    struct limits limits;
    json_t *labels, *allowed_imports, *datasets, *door_notes;
    json_t *token_keys;          /* the ids of the keys that were given a token; or NULL */
    json_t *deferred_interrupts; /* each context's cell; or NULL */
    char boot_id[BOOT_ID_SIZE];
    int64_t clock_offset_ms;
    int64_t created_ms, expires_ms, ended_ms;
    int64_t pause_limit_ms; /* a duration; or 0 */
    bool has_ttl, paused, pause_on_expiry, audit_code, one_shot, keyed, has_no_env;
    char end_reason[24];
    char *end_message;
    int64_t cpu_us; /* how much of the container's CPU time has been charged, or was not ours to */
    int64_t charged_ms; /* how much of its life has */

    json_t *env;              /* only until the guest has it: it may hold secrets */
    json_t *tokens;           /* by key id, once they have been derived; or NULL */
    struct tightening wanted; /* what was asked for, in case its policy changes while it waits */
    struct pool_wait *wait;
    struct pool_lease *lease;
    struct event *timer;
    int64_t asked_ms, active_ms, measured_ms; /* monotonic */
    int64_t paused_at_ms;                     /* monotonic too */
    int64_t paused_before_ms;                 /* the length of its earlier pauses */
    int64_t stray_cpu_us;                     /* used while it should have used none */
    int64_t judged_ms;                        /* when that was last brought up to date; monotonic */
    bool last_reading_was_paused;
    int holds;         /* executions and operations under way */
    bool synchronised; /* we know which cells its guest is running */
    bool restoring, measuring;
    bool awaits_teardown; /* it has ended in this turn of the loop */
    TAILQ_HEAD(, session_opening) openings;
    TAILQ_HEAD(, execution) executions; /* in the order of their arrival */
    size_t queued_code_size;
    uint64_t *ran; /* the ids of the latest cells that could be asked for again, as a ring */
    size_t ran_count;
    LIST_HEAD(, operation) operations;
    TAILQ_ENTRY(session) ended_link;
    UT_hash_handle hh;
};

struct sessions {
    struct event_base *base;
    struct pool *pool;
    struct store *store;
    struct tenants *tenants;
    struct session *table;       /* by id */
    TAILQ_HEAD(, session) ended; /* oldest first */
    size_t ended_count;
    struct transcripts transcripts;
    char boot_id[BOOT_ID_SIZE]; /* empty if it is unknown */
    struct statistics *statistics;
    struct event *upkeep;
    int64_t prune_at_ms;
    bool stopping;
    int restoring;
    struct event *restore_deadline;
    void (*restored)(void *arg);
    void *restored_arg;
};

/* Nobody could ask for such a run again, so it is neither stored nor remembered. */
static inline bool session_is_ephemeral(const struct session *session)
{
    return session->one_shot && !session->keyed;
}

/* table.c */
struct session *session_new(struct sessions *sessions, const char *id);
struct session *session_lookup(struct sessions *sessions, const char *id);
struct session *session_retain(struct session *session);
void session_release(struct session *session);
void session_forget(struct session *session);
void session_remember_ended(struct session *session);
void sessions_forget_old(struct sessions *sessions);

bool session_is_open_to(const struct session *session, const struct caller *caller,
                        struct error *err);
/* `count` is 1 when it begins to hold its tenant's quota, and -1 when it stops. */
void session_count(const struct session *session, int count);
/* An empty one, against its tenant's share. */
struct claim session_claim(const struct session *session, enum stage stage);

/* clock.c */
void boot_id_read(char id[BOOT_ID_SIZE]);
/* Sets it by the wall clock, unless it has run since earlier in this boot. */
void session_clock_start(struct session *session);
int64_t session_now_ms(const struct session *session);
/* One of its times, as the wall clock would now have it. */
int64_t session_wall_ms(const struct session *session, int64_t ms);

/* record.c */
void session_save(struct session *session, session_done_fn *done, void *arg);
struct session *session_load(struct sessions *sessions, const json_t *record);

/* opening.c */
void opening_abandon(struct session *session, const struct error *err);

/* lease.c */
extern const struct sandbox_handler session_sandbox_handler;
struct sandbox *session_sandbox(const struct session *session);
void session_send_terms(struct session *session);
void session_arm(struct session *session);
void session_timer_fired(evutil_socket_t fd, short what, void *arg);
/* While anything holds it, a session is not idle. */
void session_hold(struct session *session, int count);
/* The caller's, live, not paused, and reachable. */
bool session_is_usable(const struct session *session, const struct caller *caller,
                       struct error *err);
/* `message` completes "the session ended because ...". `key_id` is who ended it, or NULL. */
void session_finish(struct session *session, const char *reason, const char *message,
                    const char *key_id);
/* The part of an end that runs callbacks, which the loop does just after session_finish(). */
void session_tear_down(struct session *session);
/* Takes `detail`. */
void session_audit(const struct session *session, const char *key_id, const char *action,
                   const char *result, json_t *detail);
/* A new {code_sha256, code?}. */
json_t *session_audit_code(const struct session *session, const char *code, size_t size);

/* sessions.c */
void session_restore_settled(struct session *session);

/* files.c */
/* `spec.request` holds the op and any fields of its own. */
struct operation *file_operation(const struct file_request *file, struct operation_spec spec,
                                 const struct call_handler *handler, void *arg, struct error *err);

/* metering.c */
void session_charge_cpu(struct session *session, int64_t total_us);
/* Charges its life so far. Save it afterwards, or a restart would charge that again. */
void session_charge_time(struct session *session);
/* The guest's own work of moving these bytes is not held against a session that should be still. */
void session_excuse_transfer(struct session *session, size_t size);
void session_meter(struct session *session);
/* Releases the lease, after a last reading if its tenant has a quota. */
void session_meter_and_release(struct session *session);

/* operation.c */
void operations_follow_pause(struct session *session);

/* execution.c */
void executions_adopt(struct session *session, const json_t *contexts);
void executions_follow_pause(struct session *session);
void executions_fail(struct session *session, const struct error *err);
/* Gives each a last, truthful reply, since the session has ended. */
void executions_conclude(struct session *session);
