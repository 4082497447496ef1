/* Sessions: what a caller may do with a sandbox, once for every door. This header has the lease;
 * execution.h, files.h, processes.h and contexts.h have what runs in it.
 *
 * A `struct session *` comes from session_find(), which checks the caller, and is good only until
 * the loop next turns: keep the id instead. Callbacks run from the loop, never from inside the call
 * that they were given to. */
#pragma once

#include "manager/policy/tighten.h"
#include "manager/pool/pool.h"
#include "manager/tenant/tenants.h"

#define WORKSPACE "/home/user"

struct sessions;
struct session;
struct session_opening;

/* Takes over the leases in the store. `restored` runs when each has been reached again or found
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
    struct tightening tightening; /* with a ttl, it is not ended for being idle */
    json_t *env, *labels;         /* objects of strings */
    const char *idempotency_key;  /* the same key gives the same session */
    bool one_shot;                /* see run.h */
    bool pause_on_expiry;         /* at the end of its ttl, pause it and do not end it */
    int64_t pause_limit_ms;       /* see session_limit_pauses() */
    bool issues_token;            /* its creator will be given one: see tokens.h */
    json_t *door_notes;           /* an object that is stored for the door's own use */
};

/* Runs once. `session` is NULL when `err` is set. */
typedef void session_done_fn(struct session *session, const struct error *err, void *arg);

/* `done` runs when the lease is stored. NULL, with `err` set, if it is refused at once. */
struct session_opening *session_open(struct sessions *sessions, const struct caller *caller,
                                     const struct session_options *options, session_done_fn *done,
                                     void *arg, struct error *err);

/* The callback will not run. */
void session_opening_cancel(struct session_opening *opening);

/* A live or recently ended session. Another tenant's is not found, unless the caller is the admin.
 */
struct session *session_find(struct sessions *sessions, const struct caller *caller, const char *id,
                             struct error *err);

struct session_filter {
    bool live, ended;
    bool oldest_first;
    const char *tenant;   /* or NULL for all that the caller may see */
    const json_t *labels; /* each must match; or NULL */
    bool (*accepts)(const struct session *session, void *arg); /* or NULL */
    void *arg;
    const char *cursor; /* from an earlier page; or NULL */
    int64_t limit;
};

/* A new {sessions, next_cursor}, by default newest first, with each session as `describe` makes it.
 * NULL for a cursor that is not one of ours. */
json_t *sessions_list(struct sessions *sessions, const struct caller *caller,
                      const struct session_filter *filter,
                      json_t *(*describe)(const struct session *session), struct error *err);

/* A new reference, as the native API shows it. */
json_t *session_describe(const struct session *session);

const char *session_id(const struct session *session);
const struct limits *session_limits(const struct session *session);
json_t *session_door_notes(const struct session *session); /* borrowed; may be NULL */
int64_t session_created_ms(const struct session *session); /* by the wall clock */
int64_t session_time_left_ms(const struct session *session);
int64_t session_lifetime_left_ms(const struct session *session);
int64_t session_pause_limit_ms(const struct session *session);
bool session_is_paused(const struct session *session);

/* How long it has been paused in all under this daemon, the present pause included. */
int64_t session_paused_ms(const struct session *session);

/* False once it has ended, with ERR_ENDED and the reason. */
bool session_is_live(const struct session *session, struct error *err);

/* For the four below, `done` may be NULL, and runs when the change is stored. When they return
 * false, nothing has changed and it does not run. */

/* Ends it `ttl_ms` from now, sooner or later than before. It resumes a paused session. */
bool session_extend(struct session *session, const struct caller *caller, int64_t ttl_ms,
                    session_done_fn *done, void *arg, struct error *err);

/* Stops its processes and keeps its memory, until it is extended or its lifetime is over. */
bool session_pause(struct session *session, const struct caller *caller, session_done_fn *done,
                   void *arg, struct error *err);

/* Ends it once it has been paused for so long, counting from now if it is paused. 0 leaves only its
 * lifetime. */
bool session_limit_pauses(struct session *session, const struct caller *caller, int64_t limit_ms,
                          session_done_fn *done, void *arg, struct error *err);

/* Ending an ended session changes nothing, and succeeds. */
void session_end(struct session *session, const struct caller *caller, session_done_fn *done,
                 void *arg);

/* Sets one of the door's notes, and stores it without waiting. Takes `value`. */
void session_note(struct session *session, const struct caller *caller, const char *name,
                  json_t *value);

/* An object of strings that can be an environment. `field` names it in the error. */
bool environment_check(const json_t *env, const char *field, struct error *err);
