/* A session's way into a sandbox: a new one's, a copy's, or that of one that wakes. Each file uses
 * only those before it. */
#pragma once

#include "manager/session/saving.h"

/* arrival.c */
/* For a WAITING session with its `application.concluded` and any source set: takes its terms from
 * the policy and joins the pool's queue. If that is refused, the caller calls arrival_fail(). */
bool arrival_apply(struct session *session, const struct policy *policy, struct error *err);
/* After a reload, with no quota held. `policy` is NULL if `err` refuses it. */
void arrival_reapply(struct session *session, const struct policy *policy, struct error *err);
void arrival_fail(struct session *session, const struct error *err);

/* For its source, once that is `ready`. Each may release the source before it returns. */
/* `id` is the save's, for a wake. NULL makes it a copy. */
void arrival_load_begin(struct session *session, const char *id);
/* False asks for no more until `drained`. It releases nothing. */
bool arrival_load_write(struct session *session, const char *bytes, size_t size);
void arrival_load_end(struct session *session);
void arrival_load_nothing(struct session *session);

/* withdrawal.c */
/* A source for one session: the checkpoint at `address`, which may be the session's own save. */
const struct source *withdrawal_new(struct session *session,
                                    const struct checkpoint_address *address);

/* waking.c */
void session_wake(void *arg); /* the session */
/* Its policy as that is now, with what it asked for brought within it. */
const struct policy *waking_policy(struct session *session, struct error *err);

/* catalogue.c: the checkpoints that were asked for, as they are stored. */
struct checkpoint {
    char id[ID_DIGITS + 1], session[ID_DIGITS + 1];
    char tenant[64], policy[64];
    char *user, *name; /* each may be NULL */
    struct tightening wanted;
    int64_t size, keep_ms;
    int64_t created_ms, used_ms; /* by the wall clock */
    UT_hash_handle hh;
};

/* One that is not in the catalogue yet. */
struct checkpoint *checkpoint_new(const struct session *session, const char *name);
void checkpoint_free(struct checkpoint *checkpoint);
struct checkpoint_address checkpoint_address(const struct checkpoint *checkpoint);
void checkpoint_audit(struct sessions *sessions, const struct checkpoint *checkpoint,
                      const char *key_id, const char *action, const char *result);

bool catalogue_open(struct sessions *sessions, struct error *err);
void catalogue_close(struct sessions *sessions);
/* By its id, or else the newest of the caller's tenant and this user to have that name. */
struct checkpoint *catalogue_find(struct sessions *sessions, const struct caller *caller,
                                  const char *user, const char *id_or_name, struct error *err);
void catalogue_store(struct sessions *sessions, const struct checkpoint *checkpoint,
                     store_done_fn *done, void *arg);
void catalogue_add(struct sessions *sessions, struct checkpoint *checkpoint);
/* Frees it. `done` may be NULL, and runs when its data is gone too. */
void catalogue_remove(struct sessions *sessions, struct checkpoint *checkpoint,
                      void (*done)(const struct error *err, void *arg), void *arg);
void catalogue_expire(struct sessions *sessions);

/* creation.c */
/* It is WAITING, and may be given a source before it applies. */
struct session *session_make(struct sessions *sessions, const struct caller *owner, const char *id,
                             const struct session_options *options);
/* If it is refused, it is gone. */
bool session_apply(struct session *session, const char *policy_name, struct error *err);
/* Waits until it has begun, which it may have already. */
struct session_opening *opening_new(struct session *session, session_done_fn *done, void *arg);
/* After a reload, for those that wait for a sandbox. */
void arrivals_reconsider(struct sessions *sessions);
/* As session_open(), for a fork, which belongs to `owner` whoever asked. Unless it returns NULL,
 * `*session` is the new one until `source` is released. */
struct session_opening *opening_from_source(struct sessions *sessions, const struct caller *owner,
                                            const struct session_options *options,
                                            const struct source *source, struct session **session,
                                            session_done_fn *done, void *arg, struct error *err);

/* upkeep.c */
void upkeep_open(struct sessions *sessions);
