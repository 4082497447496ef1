/* What this folder's files share. Each file uses only those that are listed before it here. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "common/wire/timer.h"
#include "manager/session/samples.h"
#include "manager/session/statistics.h"
#include "manager/session/transcript.h"
#include "manager/tenant/ledger.h"

enum { ID_DIGITS = 24, BOOT_ID_SIZE = 40 };

enum session_kind {
    KIND_LASTING,
    KIND_KEYED_RUN,
    KIND_PASSING_RUN, /* nobody could ask for it again, so it is neither stored nor remembered */
    KIND_COUNT,
};

enum expiry_rule { END_WHEN_IDLE, END_AT_TTL, PAUSE_AT_TTL, EXPIRY_RULE_COUNT };

/* When it ends or pauses. Like every time that is stored, `expires_ms` is by the session's clock.
 */
struct deadlines {
    enum expiry_rule rule;
    bool wakes_on_use;
    int64_t expires_ms;
    int64_t resume_ttl_ms, pause_limit_ms; /* durations; or 0 */
    struct event *timer;
    int64_t active_ms; /* monotonic: when it was last in use */
};

struct session_clock {
    char boot_id[BOOT_ID_SIZE];
    int64_t offset_ms;
    int64_t paused_at_ms;     /* monotonic */
    int64_t paused_before_ms; /* the length of its earlier pauses, under this daemon */
};

/* How much of each has been charged to its tenant, or was not ours to charge. */
struct charges {
    int64_t cpu_us, life_ms;
};

struct ending {
    enum end_reason reason;
    char *message;
    int64_t at_ms;
    struct event *teardown;
};

/* The engine's readings of a sandbox's CPU time. Times are monotonic. */
struct meter {
    bool is_reading;
    int64_t read_ms;
    bool last_reading_was_paused;
    int64_t stray_cpu_us; /* used while it should have used none */
    int64_t judged_ms;    /* when that was last brought up to date */
};

enum link {
    LINK_RESTORING, /* an earlier daemon left it, and this one has not reached it yet */
    LINK_DOWN,
    LINK_UP, /* we know which cells its guest is running */
};

/* The sandbox in which a session resides for now. */
struct residence {
    struct pool_lease *lease;
    enum link link;
    struct meter meter;
};

/* Something under way in a session, which is not idle meanwhile: an execution or an operation. */
struct activity {
    void (*pause_changed)(void *arg); /* it may only set timers */
    void (*session_ended)(void *arg); /* optional; it may end this activity, and no other */
    void *arg;
    TAILQ_ENTRY(activity) link;
};

struct cell_queue {
    TAILQ_HEAD(, execution) executions; /* in the order of their arrival */
    size_t code_size;                   /* of those that are not sent yet */
    uint64_t *ran; /* the ids of the latest cells that could be asked for again, as a ring */
    size_t ran_count;
};

/* A session's place in the pool's queue. */
struct application {
    struct tightening wanted; /* in case its policy changes meanwhile */
    struct pool_wait *wait;
    int64_t asked_ms; /* monotonic */
};

struct session {
    struct sessions *sessions;
    int references; /* the table's, and one for each store or engine call under way */

    /* What record.c stores. */
    char id[ID_DIGITS + 1];
    enum session_state state; /* only session_become() changes it */
    enum session_kind kind;
    struct caller owner;
    char *name, *user, *client, *policy_alias; /* each may be NULL */
    bool client_left;
    json_t *labels;
    char policy[64], container[96];
    struct limits limits;
    struct languages languages;
    json_t *allowed_imports, *datasets;
    bool audit_code, has_no_env;
    struct token env_digest; /* only if it has a name: see naming.c */
    int64_t created_ms;
    struct deadlines deadlines;
    struct session_clock clock;
    struct charges charges;
    struct ending ending;
    struct usage_history usage;
    json_t *token_keys;          /* the ids of the keys that were given a token; or NULL */
    json_t *deferred_interrupts; /* each context's cell; or NULL */

    /* What lasts only as long as this daemon. */
    struct residence *residence; /* NULL while it has no sandbox */
    struct application application;
    json_t *env;    /* only until the guest has it: it may hold secrets */
    json_t *tokens; /* by key id, once they have been derived; or NULL */
    TAILQ_HEAD(, session_opening) openings;
    TAILQ_HEAD(, activity) activities;
    struct cell_queue cells;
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
    json_t *departed_clients; /* the latest that left with no session to note it in */
    struct transcripts transcripts;
    char boot_id[BOOT_ID_SIZE]; /* empty if it is unknown */
    struct statistics *statistics;
    struct event *upkeep;
    int64_t prune_at_ms;
    bool stopping;
    int restoring; /* how many have LINK_RESTORING */
    struct event *restore_deadline;
    void (*restored)(void *arg);
    void *restored_arg;
};

/* state.c */
/* Aborts on a step that the diagram in session.h does not have. */
void session_become(struct session *session, enum session_state state);
bool session_has_begun(const struct session *session); /* so callers may see it */
bool session_has_ended(const struct session *session);
bool session_is_alive(const struct session *session); /* the first, and not the second */
bool session_can_idle(const struct session *session);

/* clock.c */
void boot_id_read(char id[BOOT_ID_SIZE]);
/* Sets it by the wall clock, unless it has run since earlier in this boot. */
void session_clock_start(struct session *session);
int64_t session_now_ms(const struct session *session);
/* One of its times, as the wall clock would now have it. */
int64_t session_wall_ms(const struct session *session, int64_t ms);
int64_t session_time_left_ms(const struct session *session);
int64_t session_lifetime_end_ms(const struct session *session);

/* table.c */
struct session *session_new(struct sessions *sessions, const char *id);
struct session *session_lookup(struct sessions *sessions, const char *id);
struct session *session_retain(struct session *session);
void session_release(struct session *session);
void session_forget(struct session *session);
void session_remember_ended(struct session *session);
bool session_is_visible(const struct session *session, const struct caller *caller);
bool session_is_open_to(const struct session *session, const struct caller *caller,
                        struct error *err);

/* record.c */
void session_save(struct session *session, session_done_fn *done, void *arg);
/* `done` may be NULL. It runs once all that was saved earlier is stored, and never has an error. */
void session_await_store(struct session *session, session_done_fn *done, void *arg);
void session_unsave(const struct session *session);
struct session *session_load(struct sessions *sessions, const json_t *record);

/* accounts.c */
/* `count` is 1 when it begins to hold its tenant's quota, and -1 when it stops. */
void session_count(const struct session *session, int count);
/* An empty one, against its tenant's share. */
struct claim session_claim(const struct session *session, enum stage stage);
bool session_may_use_cpu(const struct session *session, struct error *err);
bool session_has_cpu_quota(const struct session *session);
void session_add_usage(const struct session *session, const struct usage *usage);
void session_charge_cpu(struct session *session, int64_t total_us);
/* Charges its life so far. Save it afterwards, or a restart would charge that again. */
void session_charge_time(struct session *session);
/* Takes `detail`. */
void session_audit(const struct session *session, const char *key_id, const char *action,
                   const char *result, json_t *detail);
/* A new {code_sha256, code?}. */
json_t *session_audit_code(const struct session *session, const struct token *hash,
                           struct span code);

/* activity.c */
void activity_begin(struct session *session, struct activity *activity);
void activity_end(struct session *session, struct activity *activity);
void activities_follow_pause(struct session *session);
void activities_conclude(struct session *session);

/* residence.c */
void residence_begin(struct session *session, struct pool_lease *lease, enum link link);
void residence_set_link(struct session *session, enum link link);
/* Gives the sandbox back to the pool, which removes it. */
void residence_end(struct session *session);
bool session_has_link(const struct session *session, enum link link);
/* These three need a residence. */
struct sandbox *session_sandbox(const struct session *session);
/* For a request whose reply does not matter. A detached guest is told again when it is back. */
void guest_tell(struct session *session, const char *op);
void guest_send_terms(struct session *session);

/* interrupts.c */
/* With no `cell`, whichever is running. */
bool interrupt_send(struct session *session, const char *context, const char *cell, bool is_timeout,
                    struct error *err);
/* In a paused session it is stored, to outlast a restart, and sent after the resume. */
void interrupt_cell(struct session *session, const char *context, const char *cell);
void interrupts_send_deferred(struct session *session);

/* ending.c */
/* `message` completes "the session ended because ...". `key_id` is who ended it, or NULL. */
void session_finish(struct session *session, enum end_reason reason, const char *message,
                    const char *key_id);
/* The part of an end that runs callbacks, which the loop does just after session_finish(). */
void session_tear_down(struct session *session);

/* deadlines.c */
void deadlines_arm(struct session *session);
/* Each also tells the guest. Save the session afterwards. */
void deadlines_run_until(struct session *session, int64_t expires_ms);
void deadlines_pause(struct session *session);
void session_end_idle(struct session *session);

/* lifecycle.c */
/* Before every use: it must be the caller's, live and reachable, and is woken if it asked to be. */
bool session_prepare_use(struct session *session, const struct caller *caller, struct error *err);

/* metering.c */
/* The guest's own work of moving these bytes is not held against a session that should be still. */
void session_excuse_transfer(struct session *session, size_t size);
void session_meter(struct session *session);

/* link.c */
extern const struct sandbox_handler session_link_handler;

/* options.c */
bool options_check(const struct session_options *options, struct error *err);

/* naming.c */
/* One that has not ended, though it may still be waiting; or NULL. */
struct session *session_named(struct sessions *sessions, const struct caller *caller,
                              const struct session_options *options);
void session_take_name(struct session *session, const struct session_options *options);
bool session_has_options(const struct session *session, const struct session_options *options,
                         struct error *err);

/* opening.c */
void opening_abandon(struct session *session, const struct error *err);
