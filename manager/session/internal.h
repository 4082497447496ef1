/* What this folder's files share. Each file uses only those that are listed before it here. */
#pragma once

#include <sys/queue.h>
#include <uthash.h>

#include "common/wire/timer.h"
#include "manager/network/dial.h"
#include "manager/network/pace.h"
#include "manager/session/samples.h"
#include "manager/session/statistics.h"
#include "manager/session/transcript.h"
#include "manager/tenant/ledger.h"

enum { ID_DIGITS = SESSION_ID_DIGITS, BOOT_ID_SIZE = 40 };

enum session_kind {
    KIND_LASTING,
    KIND_KEYED_RUN,
    KIND_PASSING_RUN, /* nobody could ask for it again, so it is neither stored nor remembered */
    KIND_COUNT,
};

enum expiry_rule { END_WHEN_IDLE, END_AT_TTL, PAUSE_AT_TTL, SLEEP_AT_TTL, EXPIRY_RULE_COUNT };

/* When it ends, pauses or sleeps. Like every time that is stored, `expires_ms` is by the session's
 * clock.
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
    int64_t moved_in_ms; /* into its latest sandbox; its lifetime and its charges count from then */
    int64_t paused_at_ms;     /* monotonic */
    int64_t paused_before_ms; /* the length of its earlier pauses, under this daemon */
};

/* How much of each has been charged to its tenant, or was not ours to charge. */
struct charges {
    int64_t cpu_us, life_ms;
};

struct ending {
    enum end_reason reason; /* also of a sandbox that it lost */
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

/* When a named session is next saved. */
struct autosave {
    struct event *timer;
    int64_t changed_ms; /* monotonic: the first change that no save has begun to take; or 0 */
    int under_way;
};

/* The sandbox in which a session resides for now. */
struct residence {
    struct pool_lease *lease;
    enum link link;
    struct meter meter;
    struct autosave autosave;
    struct egress *egress; /* NULL until its policy lets it dial */
    struct pace visits;    /* to its previews */
    int64_t next_sleep_ms; /* monotonic: after one that failed, no sooner than this */
};

/* What is kept of a session for when it has no sandbox. */
struct storage {
    int64_t keep_ms;  /* its policy's */
    int64_t saved_ms; /* by the wall clock; or 0 */
    int64_t used_ms;  /* its last use, while it is asleep */
    bool has_unsaved_work;
    char *loss;    /* why its sandbox went before that work was saved; or NULL */
    char *problem; /* with its latest save; or NULL */
    bool problem_was_told;
    bool was_written; /* under this daemon, perhaps in vain */
};

#define EVERY_PORT "0"

struct session_previews {
    json_t *public_ports; /* {PORT or EVERY_PORT: {key, expires_s?}}; or NULL */
    int64_t revocations;  /* a credential is derived from this too */
};

/* A call that is put off until the loop next turns. */
struct later {
    void (*run)(void *arg);
    void *arg;
    bool is_due;
    TAILQ_ENTRY(later) link;
};

/* Something under way in a session, or waiting for it to wake. Neither callback may run a caller's.
 */
struct activity {
    void (*state_changed)(void *arg);
    /* The sandbox is gone, is going, or could not be had. It may end this activity, and no other.
     */
    void (*cut_off)(const struct error *why, void *arg);
    void *arg;
    bool is_chore; /* the daemon's own, which neither wakes the session nor keeps it from idling */
    TAILQ_ENTRY(activity) link;
};

/* An activity that hears of both from the loop, where it may run any callback. */
struct errand {
    /* After any change of state, or errand_prompt(). With `why`, the callee must end the errand. */
    void (*proceed)(const struct error *why, void *arg);
    void *arg;
    struct session *session;
    struct activity activity;
    struct later turn;
    struct error *why; /* once it is cut off */
};

struct cell_queue {
    TAILQ_HEAD(, execution) executions; /* in the order of their arrival */
    size_t code_size;                   /* of those that are not sent yet */
    size_t sent_count;
    uint64_t *ran; /* the ids of the latest cells that could be asked for again, as a ring */
    size_t ran_count;
};

/* Where a new sandbox's files and variables come from: see arrival.h. */
struct source {
    void (*ready)(void *arg);    /* the session has its sandbox */
    void (*drained)(void *arg);  /* as in call.h */
    void (*released)(void *arg); /* runs once, when it is not needed any more, for any reason */
    void *arg;
};

/* A session's way into a sandbox, from its place in the pool's queue until it runs. */
struct application {
    struct pool_wait *wait;
    int64_t asked_ms;            /* monotonic */
    int64_t until_ms;            /* its options' wait_until_ms */
    const struct source *source; /* or NULL */
    struct call *load;
    /* Unless it is RUNNING, the callee moves it to another state and ends any residence. `err` is
     * NULL also for one that was given up. */
    void (*concluded)(struct session *session, const struct error *err);
};

struct session {
    struct sessions *sessions;
    int references; /* the table's, and one for each store or engine call under way */

    /* What record.c stores. */
    char id[ID_DIGITS + 1];
    enum session_state state; /* only session_become() changes it */
    bool has_begun;
    enum session_kind kind;
    struct caller owner;
    char *name, *user, *client, *policy_alias; /* each may be NULL */
    char *origin;                              /* the checkpoint that it started from; or NULL */
    bool client_left;
    json_t *labels;
    char policy[64], container[96];
    struct tightening wanted; /* for when its policy has changed */
    struct limits limits;
    struct languages languages;
    json_t *allowed_imports, *datasets;
    bool audit_code, has_standby, has_no_env;
    struct token env_digest; /* only if it has a name: see naming.c */
    int64_t created_ms;
    struct deadlines deadlines;
    struct session_clock clock;
    struct charges charges;
    struct storage storage;
    struct session_previews previews;
    json_t *news; /* for its next replies: see notices.c; or NULL */
    struct ending ending;
    struct usage_history usage;
    json_t *token_keys;          /* the ids of the keys that were given a token; or NULL */
    json_t *deferred_interrupts; /* each context's cell; or NULL */

    /* What lasts only as long as this daemon. */
    struct residence *residence; /* NULL while it has no sandbox */
    struct application application;
    bool holds_quota;
    struct later wake;
    struct sleep *sleep; /* while it is SAVING */
    TAILQ_HEAD(, save) saves;
    json_t *told;   /* the latest news that a reply gave, for a replay of it; or NULL */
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
    struct vault *vault;
    struct session *table;          /* by id */
    json_t *names, *clients;        /* the id of the newest session that has each */
    struct checkpoint *checkpoints; /* by id, oldest first */
    TAILQ_HEAD(, session) ended;    /* oldest first */
    size_t ended_count;
    json_t *departed_clients;       /* the latest that left with no session to note it in */
    struct quota_wait *quota_waits; /* oldest first */
    struct transcripts transcripts;
    char boot_id[BOOT_ID_SIZE]; /* empty if it is unknown */
    struct statistics *statistics;
    struct dialler dialler;
    struct preview_server *previews; /* or NULL */
    struct pace refused_visits;      /* that are audited */
    TAILQ_HEAD(, later) laters;
    struct event *next_turn;
    void (*wake)(void *session); /* waking.c's, which comes after those that need it */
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
bool session_is_alive(const struct session *session);    /* the first, and not the second */
bool session_is_arriving(const struct session *session); /* WAITING, LOADING or STORING */
bool session_is_settled(const struct session *session);  /* RUNNING or PAUSED */
bool session_can_idle(const struct session *session);
/* It is saved as it changes, and outlives its sandbox. */
bool session_is_durable(const struct session *session);
bool session_sleeps_when_due(const struct session *session);
bool session_may_have_save(const struct session *session);
/* It borrows from the session. */
struct checkpoint_address session_save_address(const struct session *session);

/* later.c */
void laters_open(struct sessions *sessions);
/* Once, however often it is asked. */
void later_schedule(struct sessions *sessions, struct later *later);
void later_cancel(struct sessions *sessions, struct later *later);
/* For a stop: runs them now. */
void laters_flush(struct sessions *sessions);

/* clock.c */
void boot_id_read(char id[BOOT_ID_SIZE]);
/* Sets it by the wall clock, unless it has run since earlier in this boot. */
void session_clock_start(struct session *session);
int64_t session_now_ms(const struct session *session);
/* One of its times, as the wall clock would now have it. */
int64_t session_wall_ms(const struct session *session, int64_t ms);
/* When its present state runs out: for one that is asleep, when it is deleted. */
int64_t session_expiry_ms(const struct session *session);
int64_t session_time_left_ms(const struct session *session);
int64_t session_lifetime_end_ms(const struct session *session);

/* table.c */
/* One that has not ended, though it may still be waiting; or NULL. */
struct session *session_named(struct sessions *sessions, const char *tenant, const char *user,
                              const char *name);
struct session *session_of_client(struct sessions *sessions, const char *tenant,
                                  const char *client);
/* Once its owner, name and client are set, so that those two find it. */
void session_index(const struct session *session);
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
/* Its memory limit may change only while it holds none. */
void session_hold_quota(struct session *session, bool holds);
/* Its policy as that is now, if that lets it be saved. `purpose` is as in tighten.h. */
const struct policy *session_keeping_policy(const struct session *session, const char *purpose,
                                            struct error *err);
/* An empty one, against its tenant's share. */
struct claim session_claim(const struct session *session, enum stage stage);
bool session_may_use_cpu(const struct session *session, struct error *err);
bool session_has_cpu_quota(const struct session *session);
void session_add_usage(const struct session *session, const struct usage *usage);
/* The most that its present sandbox can have used. */
int64_t session_most_cpu_us(const struct session *session);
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
/* Unless it is a chore, it wakes the session. */
void activity_begin(struct session *session, struct activity *activity);
void activity_end(struct session *session, struct activity *activity);
bool session_is_in_use(const struct session *session);
/* If it is asleep, and something waits for it. */
void session_wake_soon(struct session *session);
void activities_follow_state(struct session *session);
void activities_cut_off(struct session *session, const struct error *why);

/* errand.c */
/* Set its `proceed` and `arg` first. It keeps the session in memory until it ends. */
void errand_begin(struct session *session, struct errand *errand, bool is_chore);
void errand_prompt(struct errand *errand);
void errand_end(struct errand *errand);

/* notices.h comes here. */

/* connections.c */
/* Audits and counts it. `key_id` may be NULL. */
void connection_account(struct session *session, const char *key_id,
                        const struct connection_report *report);
/* Before each lease request, and after it. */
void connections_add_terms(const struct session *session, json_t *terms);
void connections_serve(struct session *session, struct sandbox *box);
/* Before its sandbox is closed. */
void connections_end(struct session *session);

/* residence.c */
void residence_begin(struct session *session, struct pool_lease *lease, enum link link);
void residence_set_link(struct session *session, enum link link);
/* Fails its calls with `why`, which may be NULL, and gives the sandbox back to the pool. */
void residence_end(struct session *session, const struct error *why);
/* Gives up whatever it has not yet finished of its way in. */
void application_withdraw(struct session *session);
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
/* `done` may be NULL. It runs once an ended session's record is stored, and its save is gone. */
void session_await_erasure(struct session *session, session_done_fn *done, void *arg);
/* Its sandbox goes, and what is stored is what it will wake from. With `why`, that cuts off its
 * activities. */
void session_fall_asleep(struct session *session, const struct error *why);
/* For a sandbox that is gone or must go. A durable session falls asleep, and any other ends. */
void session_lose_sandbox(struct session *session, enum end_reason reason, const char *message);

/* metering.c */
/* The guest's own work of moving these bytes is not held against a session that should be still. */
void session_excuse_transfer(struct session *session, size_t size);
void session_meter(struct session *session);

/* saving.h comes here. */

/* deadlines.c */
void deadlines_arm(struct session *session);
/* Each also tells the guest. Save the session afterwards. */
void deadlines_run_until(struct session *session, int64_t expires_ms);
void deadlines_pause(struct session *session);
void session_end_idle(struct session *session);

/* link.c */
extern const struct sandbox_handler session_link_handler;

/* lifecycle.c */
/* It must be the caller's, and live. A change that cannot be stored is not made, since a restart
 * would undo it. */
bool session_can_change(const struct session *session, const struct caller *caller,
                        struct error *err);
/* Before every use: it must be the caller's, live and reachable, and is resumed if it asked to be.
 * One that is not settled passes, and the use then waits as an activity. */
bool session_prepare_use(struct session *session, const struct caller *caller, struct error *err);

/* options.c */
bool name_check(const char *name, struct error *err); /* NULL passes */
bool options_check(const struct session_options *options, struct error *err);

/* naming.c */
void session_take_name(struct session *session, const struct session_options *options);
bool session_has_options(const struct session *session, const struct session_options *options,
                         struct error *err);

/* arrival.h comes last. */
