/* The queues, which take turns to move a waiter on: from its request to a place, and from there to
 * a sandbox. */
#include "common/units.h"
#include "manager/policy/sizing.h"
#include "manager/pool/internal.h"

enum { LONGEST_QUEUE = 256 };

static bool wait_admit(struct pool_wait *wait, bool is_last_chance)
{
    if (!admission_try(wait, is_last_chance))
        return false;
    wait->state = WAIT_ADMITTED;
    wait_hold_place(wait, 1);
    timer_start(wait->deadline, pool_start_wait_ms(wait->subpool->pool));
    return true;
}

static void wait_expired(evutil_socket_t fd, short what, void *arg)
{
    struct pool_wait *wait = arg;
    struct error err;

    if (wait->state == WAIT_REFUSED) {
        err = *wait->refusal;
    } else if (wait->state != WAIT_QUEUED) {
        if (subpool_has_image(wait->subpool, &err))
            error_set(
                &err, ERR_UNAVAILABLE,
                "no sandbox of policy %s started within %d s; `agentctl doctor` checks the host",
                wait->subpool->name, (int)(pool_start_wait_ms(wait->subpool->pool) / 1000));
    } else if (subpool_is_usable(wait->subpool, &err)) {
        if (wait_admit(wait, true)) {
            event_schedule(wait->subpool->pool->balance);
            return;
        }
        admission_explain(wait, &err);
    }
    wait_finish(wait, NULL, &err);
}

static struct queue *queue_find(const struct pool *pool, const char *key)
{
    struct queue *queue;

    TAILQ_FOREACH(queue, &pool->queues, link) {
        if (equal(queue->key, key))
            break;
    }
    return queue;
}

static struct queue *queue_ensure(struct pool *pool, const char *key)
{
    struct queue *queue = queue_find(pool, key);

    if (queue)
        return queue;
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
    wait->policy = policy_retain(wait->subpool->policy);
    wait->memory = memory;
    wait->custom = wait->subpool->pool->engine->ops->set_memory
                       ? !policy_fits_in(wait->policy, memory)
                       : memory != wait->policy->limits.memory;
}

bool pool_wait_revise(struct pool_wait *wait, int64_t memory, struct error *err)
{
    const struct policy *policy = wait->subpool->policy;

    if (!could_ever_fit(wait->subpool->pool, memory, err))
        return false;
    if (wait->state == WAIT_REFUSED ||
        (memory == wait->memory && policy_same_container(wait->policy, policy)))
        return true;
    if (wait->state != WAIT_QUEUED)
        timer_start(wait->deadline,
                    wait->until_ms ? wait->until_ms - monotonic_ms() : policy->wait_ms);
    wait_step_back(wait, WAIT_QUEUED);
    wait_ask_for(wait, memory);
    wait->queue->precedence.memory = MIN(wait->queue->precedence.memory, memory);
    return true;
}

struct pool_wait *pool_acquire(struct pool *pool, const char *queue_key, const char *policy,
                               int64_t memory, pool_ready_fn *ready, void *arg, struct error *err)
{
    struct subpool *subpool = subpool_ensure(pool, policy);
    struct queue *queue = queue_ensure(pool, queue_key);

    if (!subpool_is_usable(subpool, err) || !could_ever_fit(pool, memory, err))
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
        .queue = queue, .subpool = subpool, .since_ms = monotonic_ms(), .ready = ready, .arg = arg};
    wait_ask_for(wait, memory);
    wait->deadline = evtimer_new(pool->base, wait_expired, wait);
    timer_start(wait->deadline, subpool->policy->wait_ms);
    TAILQ_INSERT_TAIL(&queue->waits, wait, link);
    queue->length++;
    subpool->waiting++;
    event_schedule(pool->balance); /* even a warm hit is delivered by the loop */
    return wait;
}

bool pool_queue_has_room(const struct pool *pool, const char *queue_key)
{
    const struct queue *queue = queue_find(pool, queue_key);

    return !queue || queue->length < LONGEST_QUEUE;
}

void pool_wait_until(struct pool_wait *wait, int64_t until_ms)
{
    wait->until_ms = until_ms;
    timer_start(wait->deadline, until_ms - monotonic_ms());
}

static void slot_resized(const struct error *err, void *arg)
{
    struct slot *slot = arg;
    struct error failure;

    if (!slot->wait)
        return;
    if (err)
        error_set(&failure, ERR_UNAVAILABLE, "cannot lower a sandbox's memory: %s", err->text);
    wait_finish(slot->wait, err ? NULL : slot, err ? &failure : NULL);
}

/* Starts a container for it alone. If the policy is at its `max`, a warm one makes way. */
static bool wait_serve_custom(struct pool_wait *wait)
{
    struct subpool *subpool = wait->subpool;

    if (!subpool_can_start(subpool)) {
        if (!subpool_has_room(subpool) && subpool->counts[SLOT_REMOVING] == 0 &&
            subpool->counts[SLOT_WARM] > 0)
            slot_remove(slot_first(subpool, SLOT_WARM));
        return false;
    }
    struct policy *smaller = policy_with_memory(subpool->policy, wait->memory);
    wait_take_slot(wait, slot_start(subpool, smaller, SLOT_PREPARING));
    policy_release(smaller);
    return true;
}

static bool wait_serve(struct pool_wait *wait)
{
    struct slot *slot = slot_first(wait->subpool, SLOT_WARM);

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
        if (!subpool_is_usable(wait->subpool, &err)) {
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
