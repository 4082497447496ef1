/* What this folder's files share. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "common/wire/timer.h"
#include "manager/session/files.h"
#include "manager/session/statistics.h"
#include "manager/tenant/ledger.h"

enum { ID_DIGITS = 24 };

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

    /* What is stored. Times are wall-clock milliseconds. */
    struct caller owner;
    char policy[64], container[96];
    struct limits limits;
    json_t *labels, *allowed_imports, *datasets, *door_notes;
    int64_t created_ms, expires_ms, ended_ms;
    int64_t pause_limit_ms; /* a duration; or 0 */
    bool has_ttl, paused, pause_on_expiry, audit_code, one_shot, keyed;
    char end_reason[24];
    char *end_message;
    int64_t cpu_us; /* how much of the container's CPU time has been charged, or was not ours to */

    json_t *env; /* only until the guest has it: it may hold secrets */
    struct pool_wait *wait;
    struct pool_lease *lease;
    struct event *timer;
    int64_t asked_ms, active_ms, measured_ms; /* monotonic */
    int holds;                                /* executions and operations under way */
    bool synchronised;                        /* we know which cells its guest is running */
    bool restoring, measuring;
    TAILQ_HEAD(, session_opening) openings;
    TAILQ_HEAD(, execution) executions; /* in the order of their arrival */
    size_t queued_code_size;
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
/* Live, not paused, and reachable. */
bool session_is_usable(const struct session *session, struct error *err);
/* `message` completes "the session ended because ...". `key_id` is who ended it, or NULL. */
void session_finish(struct session *session, const char *reason, const char *message,
                    const char *key_id);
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
void session_meter(struct session *session);
/* Releases the lease, after a last reading if its tenant has a quota. */
void session_meter_and_release(struct session *session);

/* execution.c */
void executions_adopt(struct session *session, const json_t *contexts);
void executions_follow_pause(struct session *session);
void executions_fail(struct session *session, const struct error *err);
/* Gives each a last, truthful reply, since the session has ended. */
void executions_conclude(struct session *session);
