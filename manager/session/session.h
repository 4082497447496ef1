/* Sessions: what a caller may do with a sandbox, once for every door. This header has a session's
 * life; execution.h, files.h, processes.h and contexts.h have what runs in it.
 *
 *              the pool               its record              pause, or its ttl
 *              grants a lease         is stored               with pause_on_expiry
 *     WAITING ───────────────→ STORING ─────────→ RUNNING ───────────────────────→ PAUSED
 *        │                        │                  │    ←───────────────────────   │
 *        │  refused, or           │                  │     resume, extend, or any    │
 *        │  given up              │                  │     use with wakes_on_use     │
 *        ↓                        │   the next turn  ↓                               │
 *      ENDED ←────────────────────┴─── of the loop ─ ENDING ←────────────────────────┘
 *                                                           for an enum end_reason
 *
 * Callers never see the first two states, and see the last two as one. The sandbox is a part of its
 * own, which a session has from STORING until it has ended; see `struct residence` in internal.h.
 *
 * A `struct session *` comes from session_find(), which checks the caller, and is good only until
 * the loop next turns: keep the id instead. Callbacks run from the loop, never from inside the call
 * that they were given to. */
#pragma once

#include "manager/policy/tighten.h"
#include "manager/pool/pool.h"
#include "manager/sandbox/reply_cell.h"
#include "manager/tenant/tenants.h"

struct sessions;
struct session;
struct session_opening;

enum session_state {
    SESSION_WAITING,
    SESSION_STORING,
    SESSION_RUNNING,
    SESSION_PAUSED,
    SESSION_ENDING,
    SESSION_ENDED,
    SESSION_STATE_COUNT,
};

enum end_reason {
    END_DELETED,
    END_FINISHED, /* a one-shot run's cell had run */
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
                               struct tenants *tenants, void (*restored)(void *arg), void *arg,
                               struct error *err);

/* Fails everything under way, and lets go of the sandboxes, which run on for the next daemon. */
void sessions_stop(struct sessions *sessions);

/* After pool_free(), since the engine may still answer until then. */
void sessions_free(struct sessions *sessions);

/* After a reload: requests that still wait for a sandbox are judged by the new files. */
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
    const char *name, *user;        /* the same two give the same session, while it lives */
    const char *client;             /* see clients.h */
    bool one_shot;                  /* see run.h */
    bool pause_on_expiry;           /* at the end of its ttl, pause it and do not end it */
    bool wakes_on_use;              /* otherwise, to use it while it is paused is an ERR_CONFLICT */
    bool states_pause, states_wake; /* the two above were given, so even false must match */
    int64_t resume_ttl_ms;          /* see session_resume(); by default, its first ttl */
    int64_t pause_limit_ms;         /* see session_limit_pauses() */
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

/* A live or recently ended session. Another tenant's is not found, unless the caller is the admin.
 */
struct session *session_find(struct sessions *sessions, const struct caller *caller, const char *id,
                             struct error *err);

/* Whether session_open() would find a session by the options' name. */
bool session_name_is_taken(struct sessions *sessions, const struct caller *caller,
                           const struct session_options *options);

/* It borrows from the session. Times are by the wall clock. */
struct session_info {
    const char *id, *tenant, *policy, *container;
    const char *policy_alias, *name, *user; /* each may be NULL */
    enum session_state state;               /* RUNNING, PAUSED or ENDED */
    const struct limits *limits;
    const struct languages *languages;
    json_t *labels, *datasets; /* an object of strings; a list of paths */
    json_t *allowed_imports;   /* a list of modules; or NULL for all */
    bool pause_on_expiry, wakes_on_use;
    int64_t pause_limit_ms;
    int64_t created_ms, expires_ms;
    int64_t idle_expires_ms; /* or 0 */
    /* Only once it has ended. */
    int64_t ended_ms;
    enum end_reason end_reason;
    const char *end_message; /* completes "it ended because ..." */
};

struct session_info session_info(const struct session *session);

const char *session_id(const struct session *session);
const struct limits *session_limits(const struct session *session);
bool session_is_paused(const struct session *session);

/* The longest ttl that its policy's lifetime still allows. */
int64_t session_longest_ttl_ms(const struct session *session);

/* A monotonic clock that stands still while it is paused. */
int64_t session_running_ms(const struct session *session);

/* False once it has ended, with ERR_ENDED and the reason. */
bool session_is_live(const struct session *session, struct error *err);

/* For those below, `done` may be NULL, and runs when the change is stored. When they return
 * false, nothing has changed and it does not run. */

/* Ends it `ttl_ms` from now, sooner or later than before. It resumes a paused session. */
bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err);

/* The same, but it never shortens a running session's time. */
bool session_keep_for(struct session *session, const struct caller *caller, int64_t ttl_ms,
                      session_done_fn *done, void *arg, struct error *err);

/* A paused session runs again: for its resume_ttl_ms, as far as its lifetime allows, or with no ttl
 * until it is idle. A running one stays as it is. */
bool session_resume(struct session *session, const struct caller *caller, session_done_fn *done,
                    void *arg, struct error *err);

/* Stops its processes and keeps its memory, until it is resumed or its lifetime is over. */
bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err);

/* Ends it once it has been paused for so long, counting from now if it is paused. 0 leaves only its
 * lifetime. */
bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err);

/* Ending an ended session changes nothing, and succeeds. */
void session_end(struct session *session, const struct caller *caller, session_done_fn *done,
                 void *arg);

/* An object of strings that can be an environment. `field` names it in the error. */
bool environment_check(const json_t *env, const char *field, struct error *err);
