/* What the pool's own files share. Every change of state only schedules pool_balance(), which then
 * admits, serves and refills, so no step ever runs inside another. */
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

/* Who was admitted, and when. All zero is earlier than any. */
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
    struct group *group;
    struct policy *policy; /* the group's, when it last asked */
    enum wait_state state;
    int64_t memory;
    bool custom; /* the policy's own containers cannot be cut down to `memory` */
    int64_t since_ms;
    struct ticket ticket;
    struct pool_lease *slot;
    struct error *refusal;
    struct event *deadline;
    pool_ready_fn *ready;
    void *arg;
    TAILQ_ENTRY(pool_wait) link;
};

/* A queue's standing, since one of its waiters found too little memory. */
struct precedence {
    int64_t memory;
    int64_t ticket; /* later ones have passed it */
    int64_t lapses_at_ms;
};

struct queue {
    char *key;
    TAILQ_HEAD(, pool_wait) waits;
    int length;
    struct precedence precedence;
    TAILQ_ENTRY(queue) link;
};

/* A sandbox's place in the pool. It is called a lease outside, where only leased ones are seen. */
struct pool_lease {
    struct group *group;
    struct sandbox *box;
    enum slot_state state;
    struct policy *policy;  /* what it was made for; NULL if adopted */
    int64_t cost;           /* the memory committed to it */
    struct pool_wait *wait; /* while SLOT_PREPARING */
    int64_t warm_since_ms;
    bool was_warm;
    struct ticket ticket;     /* of the waiter that it went to */
    int64_t removal_began_ms; /* 0 while it waits its turn for that */
    TAILQ_ENTRY(pool_lease) link;
};

/* The sandboxes of one policy name. */
struct group {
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
    struct snapshot *snapshot; /* NULL until it is wanted */
    bool uses_snapshot;        /* whether its unleased sandboxes were made with it */
    TAILQ_HEAD(, pool_lease) slots;
    int64_t counts[SLOT_STATES];
    int64_t waiting;
    int64_t admitted,
        admitted_custom; /* waiters with a place; those that need their own container */
    TAILQ_ENTRY(group) link;
};

struct pool {
    struct event_base *base;
    struct engine *engine;
    char *instance;
    struct pool_options options;
    json_t *engine_info;
    struct error engine_problem; /* kind 0 while it answers */
    TAILQ_HEAD(, group) groups;
    TAILQ_HEAD(, queue) queues; /* the one served longest ago comes first */
    int64_t committed;          /* the memory limits of leases and of admitted waiters */
    int64_t last_ticket;
    int64_t available, available_at_ms;
    int64_t starting;      /* containers on their way up, whoever for */
    int64_t last_lease_ms; /* refill keeps out of a new session's way */
    bool was_ready;
    struct event *balance, *tick;
    struct monitor *monitor;
    struct snapshots *snapshots;
    bool swept_volumes; /* the last step of a stop */
    void (*stopped)(void *arg);
    void *stopped_arg;
    int64_t stop_deadline_ms; /* 0 until pool_stop() */
};

/* slots.c */
struct pool_lease *slot_start(struct group *group, struct policy *policy, enum slot_state state);
struct pool_lease *slot_first(const struct group *group, enum slot_state state);
void slot_set_state(struct pool_lease *slot, enum slot_state state);
void slot_remove(struct pool_lease *slot);
void slot_free(struct pool_lease *slot);
int group_discard_unleased(struct group *group);
bool group_has_room(const struct group *group);
bool group_can_start(const struct group *group);
void groups_refill(struct pool *pool);
void removals_advance(struct pool *pool);

/* pool.c */
struct group *group_find(const struct pool *pool, const char *name);
struct group *group_ensure(struct pool *pool, const char *name);
/* Takes `image_id`, which may be NULL. What was made from the last image is discarded. */
void group_set_image(struct group *group, char *image_id);
/* False, with `err` set, if no sandbox can be had from it now. */
bool group_is_usable(const struct group *group, struct error *err);

/* queue.c */
void queues_advance(struct pool *pool);
void queues_free(struct pool *pool);
void wait_finish(struct pool_wait *wait, struct pool_lease *slot, const struct error *err);

/* admission.c */
/* Whether a queued waiter gets a place now; if so, it has its ticket. */
bool admission_try(struct pool_wait *wait, bool is_last_chance);
void admission_explain(const struct pool_wait *wait, struct error *err);

/* memory.c */
int64_t memory_budget(const struct pool *pool);
int64_t memory_of_host(const struct pool *pool);
int64_t memory_available(struct pool *pool);
/* How much more could go to warm sandboxes; negative if some should make way. */
int64_t memory_spare(struct pool *pool);

/* monitor.c */
void monitor_start(struct pool *pool);
void monitor_tick(struct pool *pool);
void monitor_suspect_engine(struct pool *pool);
void monitor_resolve_image(struct group *group);
