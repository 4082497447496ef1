/* What the pool's own files share. The pool has a subpool for each policy, and a subpool has a slot
 * for each sandbox. A change of state only schedules pool_balance(), which then admits, serves and
 * refills, so no step ever runs inside another. */
#pragma once

#include <sys/queue.h>

#include "common/wire/timer.h"
#include "manager/pool/pool.h"
#include "manager/snapshot/snapshot.h"

enum slot_state {
    SLOT_STARTING,
    SLOT_WARM,
    SLOT_PREPARING, /* being made, or cut down, for one waiter */
    SLOT_LEASED,
    SLOT_REMOVING,
    SLOT_STATES,
};

/* An admission: from which queue, and its number in the order of all. An adopted slot has zero. */
struct ticket {
    const struct queue *queue;
    int64_t number;
};

enum wait_state {
    WAIT_QUEUED,    /* for a place */
    WAIT_ADMITTED,  /* for a sandbox */
    WAIT_PREPARING, /* for its own sandbox to be ready */
    WAIT_REFUSED,   /* for the loop to say so */
};

struct pool_wait {
    struct queue *queue;
    struct subpool *subpool;
    struct policy *policy; /* the subpool's, when it last asked */
    enum wait_state state;
    int64_t memory;
    bool custom; /* the policy's own containers cannot be cut down to `memory` */
    int64_t since_ms;
    int64_t until_ms; /* see pool_wait_until(); or 0 */
    struct ticket ticket;
    struct slot *slot;
    struct error *refusal;
    struct event *deadline;
    pool_ready_fn *ready;
    void *arg;
    TAILQ_ENTRY(pool_wait) link;
};

/* A queue's claim to go first, since one of its waiters found too little memory. */
struct precedence {
    int64_t memory; /* what that waiter needs */
    int64_t ticket; /* admissions with a higher number have passed it */
    int64_t lapses_at_ms;
};

struct queue {
    char *key;
    TAILQ_HEAD(, pool_wait) waits;
    int length;
    struct precedence precedence;
    TAILQ_ENTRY(queue) link;
};

struct pool_lease {
    struct slot *slot;
    bool was_warm;
};

/* A sandbox's place in the pool, from its start to its removal. */
struct slot {
    struct subpool *subpool;
    struct sandbox *box;
    enum slot_state state;
    struct policy *policy;  /* what it was made for; NULL if adopted */
    int64_t cost;           /* the memory committed to it */
    struct pool_wait *wait; /* while SLOT_PREPARING */
    int64_t warm_since_ms;
    bool is_unplaced;         /* no node takes it yet */
    bool imports;             /* it started without the snapshot that its policy wants */
    struct pool_lease lease;  /* from SLOT_LEASED on */
    struct ticket ticket;     /* of the waiter that it went to */
    int64_t removal_began_ms; /* 0 while it waits its turn for that */
    TAILQ_ENTRY(slot) link;
};

/* The snapshot that a subpool has on the one host, or on one node. */
struct local_snapshot {
    struct snapshot *snapshot;
    char *node;        /* NULL on one host */
    bool is_in_use;    /* the unleased sandboxes there were made with it */
    int64_t wanted_ms; /* when a sandbox last started there */
    TAILQ_ENTRY(local_snapshot) link;
};

/* The sandboxes of one policy name: what the manual calls that policy's pool. */
struct subpool {
    struct pool *pool;
    char *name;
    struct policy *policy; /* NULL once its file is gone */
    char *image_id;        /* NULL until the engine has been asked, and while `refusal` is set */
    struct error refusal;  /* why the engine cannot run it; kind 0 if it can */
    bool resolving;        /* the engine is being asked for the image */
    struct error failure;  /* the last of `failures` failed starts in a row */
    int failures;
    int64_t retry_at_ms;
    bool has_started_one;
    char preload_problem[PROBLEM_SIZE];
    TAILQ_HEAD(, local_snapshot) snapshots; /* empty until one is wanted */
    struct error shortage;                  /* why no node takes a sandbox of it; or kind 0 */
    TAILQ_HEAD(, slot) slots[SLOT_STATES];  /* apart, so that no step walks past all the leases */
    int64_t counts[SLOT_STATES];
    int64_t waiting;
    int64_t admitted;        /* waiters that have a place, and no slot yet */
    int64_t admitted_custom; /* those of them that need a container of their own */
    TAILQ_ENTRY(subpool) link;
};

struct health {
    bool is_asking;
    int64_t ask_at_ms, backoff_ms, check_at_ms;
};

struct sweep {
    bool has_run;
    int64_t at_ms, gap_ms;
};

/* What is done in the background, and when next. All zero makes everything due. */
struct chores {
    struct health health;
    int64_t images_at_ms;
    struct sweep sweep;
};

struct pool {
    struct event_base *base;
    struct engine *engine;
    char *instance;
    struct pool_options options;
    struct error engine_problem; /* kind 0 while it answers */
    TAILQ_HEAD(, subpool) subpools;
    TAILQ_HEAD(, queue) queues; /* the one served longest ago comes first */
    int64_t committed;          /* the memory limits of leases and of admitted waiters */
    int64_t last_ticket;
    int64_t starting;      /* containers on their way up, whoever for, less the unplaced */
    int64_t last_lease_ms; /* refill keeps out of a new session's way */
    bool is_configured, was_ready;
    struct event *balance, *tick;
    struct chores chores;
    struct snapshots *snapshots;
    bool swept_volumes; /* the last step of a stop */
    void (*stopped)(void *arg);
    void *stopped_arg;
    int64_t stop_deadline_ms; /* 0 until pool_stop() */
};

static inline struct engine_capacity pool_capacity(const struct pool *pool)
{
    return pool->engine->ops->capacity(pool->engine);
}

/* How long an admitted waiter waits: for one start, and for its turn to have it. */
static inline int64_t pool_start_wait_ms(const struct pool *pool)
{
    return pool_capacity(pool).start_timeout_ms * 3 / 2;
}

/* True at most once every `gap_ms`. */
static inline bool chore_is_due(int64_t *at_ms, int64_t gap_ms)
{
    if (monotonic_ms() < *at_ms)
        return false;
    *at_ms = monotonic_ms() + gap_ms;
    return true;
}

/* Each file below uses only those above it, and pool.c and report.c use them all. */

/* slot.c */
struct slot *slot_new(struct subpool *subpool, enum slot_state state);
struct slot *slot_first(const struct subpool *subpool, enum slot_state state);
void slot_set_state(struct slot *slot, enum slot_state state);
void slot_set_unplaced(struct slot *slot, bool is_unplaced);
/* Closes its sandbox and gives back its memory. removal.c then removes the container. */
void slot_remove(struct slot *slot);
void slot_free(struct slot *slot);

/* snapshots.c */
/* Why it can have none; or NULL. */
const char *subpool_snapshot_obstacle(const struct subpool *subpool);
/* Gets one where it is wanted, and replaces the sandboxes that were made before it was ready. */
void subpool_follow_snapshots(struct subpool *subpool);
void subpool_release_snapshots(struct subpool *subpool);
/* Whether the one host is busy making it. */
bool subpool_awaits_snapshot(const struct subpool *subpool);
/* The volume for a new slot to mount, which the caller frees; or NULL. */
char *slot_snapshot_volume(struct slot *slot);
/* The slot's sandbox_handler.choose_snapshot. */
const char *slot_choose_snapshot(struct container_place place, void *arg);
void slot_distrust_snapshot(struct slot *slot, const char *why);

/* subpool.c */
struct subpool *subpool_find(const struct pool *pool, const char *name);
struct subpool *subpool_ensure(struct pool *pool, const char *name);
/* Returns how many of them were warm. */
int subpool_discard_unleased(struct subpool *subpool);
void subpool_forget_failures(struct subpool *subpool);
/* Takes `image_id`, which may be NULL. What was made from the last image is discarded. */
void subpool_set_image(struct subpool *subpool, char *image_id);
/* False, with `err` set, if no sandbox can be had from it now. */
bool subpool_is_usable(const struct subpool *subpool, struct error *err);
/* One whose starts fail is usable whenever its next try is due, but not well until one works. */
bool subpool_is_well(const struct subpool *subpool, struct error *err);
bool subpool_has_room(const struct subpool *subpool);
bool subpool_can_start(const struct subpool *subpool);

/* memory.c */
/* False where only the engine knows whether there is room. The budget and the spare are then vast.
 */
bool memory_is_budgeted(const struct pool *pool);
int64_t memory_budget(const struct pool *pool);
int64_t memory_of_host(const struct pool *pool);
int64_t memory_available(const struct pool *pool);
int64_t memory_above_floor(const struct pool *pool);
/* How much more could go to warm sandboxes; negative if some should make way. */
int64_t memory_spare(const struct pool *pool);

/* health.c */
void health_tick(struct pool *pool);
/* Asks the engine now, and looks the images up again at the next tick. */
void health_suspect_engine(struct pool *pool);

/* sweep.c */
void sweep_tick(struct pool *pool);
void sweep_soon(struct pool *pool);

/* images.c */
void images_tick(struct pool *pool);
/* False while the engine has yet to answer. */
bool subpool_has_image(const struct subpool *subpool, struct error *err);
void image_resolve(struct subpool *subpool);

/* lease.c */
struct pool_lease *slot_lease(struct slot *slot, bool was_warm);

/* wait.c */
/* An admitted waiter holds a place and its memory. A `count` of 1 takes both, and -1 returns them.
 */
void wait_hold_place(struct pool_wait *wait, int64_t count);
/* The monotonic time until which it is willing to wait for a place. */
int64_t wait_patience_ends_ms(const struct pool_wait *wait);
/* Moves the waiter's place and memory to the slot. */
void wait_take_slot(struct pool_wait *wait, struct slot *slot);
/* Gives back its place, or the sandbox that was being made for it. */
void wait_step_back(struct pool_wait *wait, enum wait_state state);
/* Frees the wait, and runs its callback with a lease of `slot`, or with `err`. */
void wait_finish(struct pool_wait *wait, struct slot *slot, const struct error *err);

/* shortage.c */
void shortages_tick(struct pool *pool);

/* start.c */
struct slot *slot_start(struct subpool *subpool, struct policy *policy, enum slot_state state);

/* admission.c */
/* Whether a queued waiter gets a place now; if so, it has its ticket. */
bool admission_try(struct pool_wait *wait, bool is_last_chance);
void admission_explain(const struct pool_wait *wait, struct error *err);

/* queue.c */
void queues_advance(struct pool *pool);
void queues_free(struct pool *pool);

/* refill.c */
void refill_advance(struct pool *pool);

/* removal.c */
void removals_advance(struct pool *pool);
