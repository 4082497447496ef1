/* Sessions: what a caller may do with a sandbox, once for every door. This header has a session's
 * life; execution.h, files.h, processes.h and contexts.h have what runs in it, and checkpoints.h
 * and fork.h its copies.
 *
 *             the pool grants       what was saved,       its record          pause, or its ttl
 *             a lease               if any, is back       is stored           with pause_on_expiry
 *     WAITING ───────────→ LOADING ───────────→ STORING ───────────→ RUNNING ←───────────→ PAUSED
 *        ↑                                                              ↑ ↓ sleep, or      ↑ ↓
 *        │ any use                        it is saved            failed │ │ its time is up │ │
 *      ASLEEP ←─────────────────────────────────────────────────────── SAVING ←────────────┴─┘
 *
 * A new session starts as WAITING, and is ENDED unseen if it gets no further than STORING; a wake
 * that fails there is ASLEEP again. So is a named session that loses its sandbox. From any state it
 * may be ENDING, for an enum end_reason, and is ENDED in the next turn of the loop.
 *
 * Callers see four states: a waking session is still asleep, a saving one still running, and an
 * ending one ended. What they ask of it meanwhile waits. The sandbox is a part of its own, which a
 * session has from LOADING until it sleeps or has ended; see `struct residence` in internal.h.
 *
 * A `struct session *` comes from session_find(), which checks the caller, and is good only until
 * the loop next turns: keep the id instead. Callbacks run from the loop, never from inside the call
 * that they were given to. */
#pragma once

#include "manager/checkpoint/checkpoint.h"
#include "manager/policy/tighten.h"
#include "manager/pool/pool.h"
#include "manager/sandbox/reply_cell.h"
#include "manager/tenant/tenants.h"

struct sessions;
struct session;
struct session_opening;

enum session_state {
    SESSION_WAITING,
    SESSION_LOADING,
    SESSION_STORING,
    SESSION_RUNNING,
    SESSION_PAUSED,
    SESSION_SAVING,
    SESSION_ASLEEP,
    SESSION_ENDING,
    SESSION_ENDED,
    SESSION_STATE_COUNT,
};

enum end_reason {
    END_DELETED,
    END_FINISHED, /* a one-shot run's cell, or its program, had run */
    END_IDLE,
    END_EXPIRED,
    END_LIFETIME,
    END_CPU_QUOTA,
    END_UNRESPONSIVE,
    END_OUT_OF_MEMORY,
    END_CONTAINER_REMOVED,
    END_CONTAINER_LOST,
    END_SANDBOX_FAULT,
    END_REASON_COUNT,
};

/* As the API and the store spell them. */
extern const char *const session_state_names[SESSION_STATE_COUNT];
extern const char *const end_reason_names[END_REASON_COUNT];

/* Takes over the sessions in the store. `restored` runs when each has been reached again or found
 * gone, or after a few seconds. */
struct sessions *sessions_open(struct event_base *base, struct pool *pool, struct store *store,
                               struct tenants *tenants, struct vault *vault,
                               void (*restored)(void *arg), void *arg, struct error *err);

/* Before a stop, which a reboot may follow: saves what has changed in named sessions. `done` runs
 * when that is over, or after a few seconds. */
void sessions_save_changes(struct sessions *sessions, void (*done)(void *arg), void *arg);

/* Fails everything under way, and lets go of the sandboxes, which run on for the next daemon. */
void sessions_stop(struct sessions *sessions);

/* After pool_free(), since the engine may still answer until then. */
void sessions_free(struct sessions *sessions);

/* After a reload: requests that still wait for a sandbox, how long saves are kept, and what
 * sessions may reach, are judged by the new files. */
void sessions_reconsider(struct sessions *sessions);

/* Brings the usage of live sessions up to date. */
void sessions_charge_time(struct sessions *sessions);

/* Whether a new session could be had now. */
bool sessions_ready(struct sessions *sessions, struct error *err);

/* Everything may be zero or NULL, and is read only during the call. */
struct session_options {
    const char *policy;
    const char *policy_alias;       /* what its creator called that, to be shown back to it */
    struct tightening tightening;   /* with a ttl, it is not ended for being idle */
    json_t *env, *labels;           /* objects of strings */
    const char *idempotency_key;    /* the same key gives the same session */
    const char *name, *user;        /* the same two give the same session, which is saved */
    const char *checkpoint;         /* to start from: see checkpoints.h */
    const char *client;             /* see clients.h */
    bool one_shot;                  /* see run.h and program.h */
    bool pause_on_expiry;           /* at the end of its ttl, pause it and do not end it */
    bool sleep_on_expiry;           /* likewise, though it has no name */
    bool wakes_on_use;              /* otherwise, to use it while it is paused is an ERR_CONFLICT */
    bool states_pause, states_wake; /* pause_on_expiry, wakes_on_use: even false must match */
    int64_t resume_ttl_ms;          /* see session_resume(); by default, its first ttl */
    int64_t pause_limit_ms;         /* see session_limit_pauses() */
    int64_t wait_until_ms;          /* monotonic: for a place, in place of the policy's pool.wait */
    bool has_public_previews;       /* of every port: see previews.h */
    bool issues_token;              /* its creator will be given one: see tokens.h */
};

/* Runs once. `session` is NULL when `err` is set. */
typedef void session_done_fn(struct session *session, const struct error *err, void *arg);

/* `done` runs when it is stored. NULL, with `err` set, if it is refused at once. If its name is
 * taken, that session must have every option that is given, or this is an ERR_CONFLICT. */
struct session_opening *session_open(struct sessions *sessions, const struct caller *caller,
                                     const struct session_options *options, session_done_fn *done,
                                     void *arg, struct error *err);

/* The callback will not run. */
void session_opening_cancel(struct session_opening *opening);

/* A live or recently ended session. Another tenant's is not found, unless the caller is the admin,
 * nor another user's by a caller that acts for one, nor any but its own by a session token. */
struct session *session_find(struct sessions *sessions, const struct caller *caller, const char *id,
                             struct error *err);

/* The session that session_open() would find by the options' name; or NULL. */
struct session *session_find_named(struct sessions *sessions, const struct caller *caller,
                                   const struct session_options *options);

/* It borrows from the session. Times are by the wall clock. */
struct session_info {
    const char *id, *tenant, *policy, *container;
    const char *policy_alias, *name, *user; /* each may be NULL */
    enum session_state state;               /* RUNNING, PAUSED, ASLEEP or ENDED */
    const struct limits *limits;
    const struct languages *languages;
    json_t *labels, *datasets; /* an object of strings; a list of paths */
    json_t *allowed_imports;   /* a list of modules; or NULL for all */
    bool pause_on_expiry, sleep_on_expiry, wakes_on_use;
    int64_t pause_limit_ms;
    int64_t created_ms, expires_ms;
    int64_t idle_expires_ms;  /* or 0 */
    int64_t saved_ms;         /* or 0 */
    const char *save_problem; /* what was wrong with its latest save; or NULL */
    /* Only once it has ended. */
    int64_t ended_ms;
    enum end_reason end_reason;
    const char *end_message; /* completes "it ended because ..." */
};

struct session_info session_info(const struct session *session);

const char *session_id(const struct session *session);
const struct limits *session_limits(const struct session *session);
bool session_is_paused(const struct session *session);
bool session_is_asleep(const struct session *session); /* as callers see it */

/* The longest ttl that its policy's lifetime still allows. */
int64_t session_longest_ttl_ms(const struct session *session);

/* A monotonic clock that stands still while it is paused. */
int64_t session_running_ms(const struct session *session);

/* False once it has ended, with ERR_ENDED and the reason. */
bool session_is_live(const struct session *session, struct error *err);

/* For those below, `done` may be NULL, and runs when the change is stored. When they return
 * false, nothing has changed and it does not run. */

/* Ends it `ttl_ms` from now, sooner or later than before. It resumes or wakes it first. */
bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err);

/* The same, but it never shortens a running session's time. */
bool session_keep_for(struct session *session, const struct caller *caller, int64_t ttl_ms,
                      session_done_fn *done, void *arg, struct error *err);

/* A paused session runs again: for its resume_ttl_ms, as far as its lifetime allows, or with no ttl
 * until it is idle. So does one that is asleep. A running one stays as it is. */
bool session_resume(struct session *session, const struct caller *caller, session_done_fn *done,
                    void *arg, struct error *err);

/* Stops its processes and keeps its memory, until it is resumed or its lifetime is over. */
bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err);

/* Interrupts what it is doing, saves it and frees its sandbox. If it cannot be saved, `done` gets
 * the reason and it keeps its sandbox. One that is asleep stays as it is. */
bool session_sleep(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err);

/* Ends it once it has been paused for so long, counting from now if it is paused. 0 leaves only its
 * lifetime. */
bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err);

/* What was saved of it goes too. Ending an ended session changes nothing, and succeeds. */
void session_end(struct session *session, const struct caller *caller, session_done_fn *done,
                 void *arg);

/* An object of strings that can be an environment. `field` names it in the error. */
bool environment_check(const json_t *env, const char *field, struct error *err);
