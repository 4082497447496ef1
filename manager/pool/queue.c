/* Waiters, from their request to their sandbox. */
#include "common/units.h"
#include "manager/policy/sizing.h"
#include "manager/pool/internal.h"

enum { LONGEST_QUEUE = 256, START_WAIT_MS = 180000 };

/* An admitted waiter holds a place and its memory; this takes or returns both. */
static void wait_hold_place(struct pool_wait *wait, int64_t count)
{
    wait->group->admitted += count;
    wait->group->admitted_custom += wait->custom ? count : 0;
    wait->group->pool->committed += count * wait->memory;
}

/* Gives back its place, or the sandbox that was being made for it. */
static void wait_step_back(struct pool_wait *wait, enum wait_state state)
{
    if (wait->state == WAIT_ADMITTED)
        wait_hold_place(wait, -1);
    if (wait->slot)
        slot_remove(wait->slot);
    wait->slot = NULL;
    wait->state = state;
    event_schedule(wait->group->pool->balance);
}

void pool_wait_cancel(struct pool_wait *wait)
{
    wait_step_back(wait, WAIT_REFUSED);
    TAILQ_REMOVE(&wait->queue->waits, wait, link);
    wait->queue->length--;
    wait->group->waiting--;
    event_free(wait->deadline);
    policy_release(wait->policy);
    free(wait->refusal);
    free(wait);
}

void pool_wait_refuse(struct pool_wait *wait, const struct error *err)
{
    wait_step_back(wait, WAIT_REFUSED);
    wait->refusal = xrealloc(wait->refusal, sizeof *err);
    *wait->refusal = *err;
    event_schedule(wait->deadline);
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

static bool wait_admit(struct pool_wait *wait, bool is_last_chance)
{
    if (!admission_try(wait, is_last_chance))
        return false;
    wait->state = WAIT_ADMITTED;
    wait_hold_place(wait, 1);
    timer_start(wait->deadline, START_WAIT_MS);
    return true;
}

static void wait_expired(evutil_socket_t fd, short what, void *arg)
{
    struct pool_wait *wait = arg;
    struct error err;

    if (wait->state == WAIT_REFUSED) {
        err = *wait->refusal;
    } else if (wait->state != WAIT_QUEUED) {
        error_set(&err, ERR_UNAVAILABLE,
                  "no sandbox of policy %s started within %d s; `agentctl doctor` checks the host",
                  wait->group->name, START_WAIT_MS / 1000);
    } else if (group_is_usable(wait->group, &err)) {
        if (wait_admit(wait, true)) {
            event_schedule(wait->group->pool->balance);
            return;
        }
        admission_explain(wait, &err);
    }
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

static bool could_ever_fit(const struct pool *pool, int64_t memory, struct error *err)
{
    return memory <= memory_budget(pool) ||
           error_set(err, ERR_INVALID,
                     "a session of %s can never fit in this host's memory budget of %s; ask for "
                     "less memory, or use another policy",
                     size_text(memory).text, size_text(memory_budget(pool)).text);
}

static void wait_ask_for(struct pool_wait *wait, int64_t memory)
{
    policy_release(wait->policy);
    wait->policy = policy_retain(wait->group->policy);
    wait->memory = memory;
    wait->custom = !policy_fits_in(wait->policy, memory);
}

bool pool_wait_revise(struct pool_wait *wait, int64_t memory, struct error *err)
{
    const struct policy *policy = wait->group->policy;

    if (!could_ever_fit(wait->group->pool, memory, err))
        return false;
    if (wait->state == WAIT_REFUSED ||
        (memory == wait->memory && policy_same_container(wait->policy, policy)))
        return true;
    if (wait->state != WAIT_QUEUED)
        timer_start(wait->deadline, policy->wait_ms);
    wait_step_back(wait, WAIT_QUEUED);
    wait_ask_for(wait, memory);
    wait->queue->precedence.memory = MIN(wait->queue->precedence.memory, memory);
    return true;
}

struct pool_wait *pool_acquire(struct pool *pool, const char *queue_key, const char *policy,
                               int64_t memory, pool_ready_fn *ready, void *arg, struct error *err)
{
    struct group *group = group_ensure(pool, policy);
    struct queue *queue = queue_ensure(pool, queue_key);

    if (!group_is_usable(group, err) || !could_ever_fit(pool, memory, err))
        return NULL;
    if (queue->length >= LONGEST_QUEUE) {
        error_set(err, ERR_LIMIT,
                  "%d of your requests already wait for a sandbox, which is the limit; send fewer "
                  "at once",
                  LONGEST_QUEUE);
        return NULL;
    }
    struct pool_wait *wait = xcalloc(1, sizeof *wait);
    *wait = (struct pool_wait){
        .queue = queue, .group = group, .since_ms = monotonic_ms(), .ready = ready, .arg = arg};
    wait_ask_for(wait, memory);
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
    wait->group->pool->committed += wait->memory;
    slot->cost = wait->memory;
    slot->ticket = wait->ticket;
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

/* Moves one waiter of the queue on, if any can move. */
static bool queue_advance(struct queue *queue)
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
        if (wait->state == WAIT_QUEUED && wait_admit(wait, false))
            return true;
    }
    return false;
}

void queues_advance(struct pool *pool)
{
    struct queue *queue;

    do {
        TAILQ_FOREACH(queue, &pool->queues, link) {
            if (queue_advance(queue)) {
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
