/* Waiters, from their request to their sandbox. */
#include "common/units.h"
#include "manager/policy/tighten.h"
#include "manager/pool/internal.h"

enum { LONGEST_QUEUE = 256, START_WAIT_MS = 180000 };

enum wait_state {
    WAIT_QUEUED,    /* for a place */
    WAIT_ADMITTED,  /* for a sandbox */
    WAIT_PREPARING, /* for its own sandbox to be ready */
};

struct pool_wait {
    struct queue *queue;
    struct group *group;
    enum wait_state state;
    int64_t memory;
    bool custom; /* the policy's own containers cannot be cut down to `memory` */
    int64_t since_ms;
    struct pool_lease *slot;
    struct event *deadline;
    pool_ready_fn *ready;
    void *arg;
    TAILQ_ENTRY(pool_wait) link;
};

struct queue {
    char *key;
    TAILQ_HEAD(, pool_wait) waits;
    int length;
    TAILQ_ENTRY(queue) link;
};

/* An admitted waiter holds a place and its memory; this takes or returns both. */
static void wait_hold_place(struct pool_wait *wait, int64_t count)
{
    wait->group->admitted += count;
    wait->group->admitted_custom += wait->custom ? count : 0;
    wait->group->pool->committed += count * wait->memory;
}

void pool_wait_cancel(struct pool_wait *wait)
{
    if (wait->state == WAIT_ADMITTED)
        wait_hold_place(wait, -1);
    if (wait->slot)
        slot_remove(wait->slot);
    TAILQ_REMOVE(&wait->queue->waits, wait, link);
    wait->queue->length--;
    wait->group->waiting--;
    event_schedule(wait->group->pool->balance);
    event_free(wait->deadline);
    free(wait);
}

void wait_finish(struct pool_wait *wait, struct pool_lease *slot, const struct error *err)
{
    pool_ready_fn *ready = wait->ready;
    void *arg = wait->arg;

    if (slot) {
        slot->wait = NULL;
        slot->was_warm = !wait->custom && slot->warm_since_ms <= wait->since_ms;
        slot->group->pool->last_lease_ms = monotonic_ms();
        slot->group->pool->was_ready = true; /* a busy pool may never stop starting sandboxes */
        slot_set_state(slot, SLOT_LEASED);
        wait->slot = NULL;
    }
    pool_wait_cancel(wait); /* first, because the callback may re-enter the pool */
    ready(slot, err, arg);
}

static bool group_has_place(const struct group *group)
{
    return group->counts[SLOT_LEASED] + group->counts[SLOT_PREPARING] + group->admitted <
           group->policy->max;
}

static bool host_has_memory(struct pool *pool, int64_t memory)
{
    return pool->committed + memory <= memory_budget(pool) &&
           memory_available(pool) >= pool->options.memory_floor;
}

static void refusal_explain(const struct pool_wait *wait, struct error *err)
{
    const struct group *group = wait->group;
    struct pool *pool = group->pool;

    if (!group_has_place(group))
        error_set(err, ERR_LIMIT,
                  "all %lld sandboxes of policy %s are in use (pool.max); end a session or try "
                  "again shortly",
                  (long long)group->policy->max, group->name);
    else if (memory_available(pool) < pool->options.memory_floor)
        error_set(err, ERR_LIMIT,
                  "the host has %s of memory available, below its floor of %s (--memory-floor); "
                  "end a session or try again shortly",
                  size_text(memory_available(pool)).text,
                  size_text(pool->options.memory_floor).text);
    else
        error_set(err, ERR_LIMIT,
                  "the host is full: sessions hold %s of its memory budget of %s (--overcommit); "
                  "end a session or try again shortly",
                  size_text(pool->committed).text, size_text(memory_budget(pool)).text);
    err->retry_after_s = 5;
}

static void wait_expired(evutil_socket_t fd, short what, void *arg)
{
    struct pool_wait *wait = arg;
    struct error err;

    if (wait->state != WAIT_QUEUED)
        error_set(&err, ERR_UNAVAILABLE,
                  "no sandbox of policy %s started within %d s; `agentctl doctor` checks the host",
                  wait->group->name, START_WAIT_MS / 1000);
    else if (group_is_usable(wait->group, &err))
        refusal_explain(wait, &err);
    wait_finish(wait, NULL, &err);
}

static struct queue *queue_ensure(struct pool *pool, const char *key)
{
    struct queue *queue;

    TAILQ_FOREACH(queue, &pool->queues, link) {
        if (equal(queue->key, key))
            return queue;
    }
    queue = xcalloc(1, sizeof *queue);
    queue->key = xstrdup(key);
    TAILQ_INIT(&queue->waits);
    TAILQ_INSERT_HEAD(&pool->queues, queue, link);
    return queue;
}

struct pool_wait *pool_acquire(struct pool *pool, const char *queue_key, const char *policy,
                               int64_t memory, pool_ready_fn *ready, void *arg, struct error *err)
{
    struct group *group = group_ensure(pool, policy);
    struct queue *queue = queue_ensure(pool, queue_key);

    if (!group_is_usable(group, err))
        return NULL;
    if (memory > memory_budget(pool)) {
        error_set(err, ERR_INVALID,
                  "a session of %s can never fit in this host's memory budget of %s; ask for less "
                  "memory, or use another policy",
                  size_text(memory).text, size_text(memory_budget(pool)).text);
        return NULL;
    }
    if (queue->length >= LONGEST_QUEUE) {
        error_set(err, ERR_LIMIT,
                  "%d of your requests already wait for a sandbox, which is the limit; send fewer "
                  "at once",
                  LONGEST_QUEUE);
        return NULL;
    }
    struct pool_wait *wait = xcalloc(1, sizeof *wait);
    *wait = (struct pool_wait){.queue = queue,
                               .group = group,
                               .memory = memory,
                               .custom = !policy_fits_in(group->policy, memory),
                               .since_ms = monotonic_ms(),
                               .ready = ready,
                               .arg = arg};
    wait->deadline = evtimer_new(pool->base, wait_expired, wait);
    timer_start(wait->deadline, group->policy->wait_ms);
    TAILQ_INSERT_TAIL(&queue->waits, wait, link);
    queue->length++;
    group->waiting++;
    event_schedule(pool->balance); /* even a warm hit is delivered by the loop */
    return wait;
}

static void slot_resized(json_t *result, const struct error *err, void *arg)
{
    struct pool_lease *slot = arg;
    struct error failure;

    if (!slot->wait)
        return;
    if (err)
        error_set(&failure, ERR_UNAVAILABLE, "cannot lower a sandbox's memory: %s", err->text);
    wait_finish(slot->wait, err ? NULL : slot, err ? &failure : NULL);
}

/* Moves the waiter's place and memory to the slot. */
static void wait_take_slot(struct pool_wait *wait, struct pool_lease *slot)
{
    wait_hold_place(wait, -1);
    wait->group->pool->committed += slot->cost = wait->memory;
    wait->state = WAIT_PREPARING;
    wait->slot = slot;
    slot->wait = wait;
    slot_set_state(slot, SLOT_PREPARING);
}

static bool wait_serve_custom(struct pool_wait *wait)
{
    struct group *group = wait->group;

    if (!group_can_start(group)) {
        if (!group_has_room(group) && group->counts[SLOT_REMOVING] == 0 &&
            group->counts[SLOT_WARM] > 0)
            slot_remove(slot_first(group, SLOT_WARM));
        return false;
    }
    struct policy *smaller = policy_with_memory(group->policy, wait->memory);
    wait_take_slot(wait, slot_start(group, smaller, SLOT_PREPARING));
    policy_release(smaller);
    return true;
}

static bool wait_serve(struct pool_wait *wait)
{
    struct pool_lease *slot = slot_first(wait->group, SLOT_WARM);

    if (wait->custom)
        return wait_serve_custom(wait);
    if (!slot || !sandbox_is_attached(slot->box))
        return false;
    wait_take_slot(wait, slot);
    if (wait->memory == slot->policy->limits.memory)
        wait_finish(wait, slot, NULL);
    else
        sandbox_set_memory(slot->box, wait->memory, slot_resized, slot);
    return true;
}

/* Moves one waiter of the queue on, if any can move. Once one lacks memory, `memory_short` keeps
 * smaller ones from passing it for ever. */
static bool queue_advance(struct queue *queue, bool *memory_short)
{
    struct pool_wait *wait;
    struct error err;

    TAILQ_FOREACH(wait, &queue->waits, link) {
        if (!group_is_usable(wait->group, &err)) {
            wait_finish(wait, NULL, &err);
            return true;
        }
        if (wait->state == WAIT_ADMITTED && wait_serve(wait))
            return true;
        if (wait->state != WAIT_QUEUED || *memory_short || !group_has_place(wait->group))
            continue;
        if ((*memory_short = !host_has_memory(wait->group->pool, wait->memory)))
            continue;
        wait->state = WAIT_ADMITTED;
        wait_hold_place(wait, 1);
        timer_start(wait->deadline, START_WAIT_MS);
        return true;
    }
    return false;
}

void queues_advance(struct pool *pool)
{
    struct queue *queue;

    do {
        bool memory_short = false;
        TAILQ_FOREACH(queue, &pool->queues, link) {
            if (queue_advance(queue, &memory_short)) {
                TAILQ_REMOVE(&pool->queues, queue, link);
                TAILQ_INSERT_TAIL(&pool->queues, queue, link);
                break;
            }
        }
    } while (queue);
}

void queues_free(struct pool *pool)
{
    struct queue *queue, *next;

    TAILQ_FOREACH_REMOVING(queue, next, &pool->queues, link) {
        free(queue->key);
        free(queue);
    }
}
