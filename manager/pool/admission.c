/* Who gets a place, when memory is short.
 *
 * A waiter that does not fit gives its queue precedence, which outlasts a refusal for long enough
 * to retry. Smaller requests pass it freely while older sessions are what keep it out, since
 * holding them back would gain it nothing. Once only those that passed it are in its way, no more
 * may pass, so it is not starved. Even then, a queue that has nobody in its way is let in when its
 * wait is over, rather than refused. */
#include "common/units.h"
#include "manager/pool/internal.h"

enum { RETRY_AFTER_S = 5, PRECEDENCE_LASTS_MS = 2 * RETRY_AFTER_S * 1000 };

static bool subpool_has_place(const struct subpool *subpool)
{
    return subpool->counts[SLOT_LEASED] + subpool->counts[SLOT_PREPARING] + subpool->admitted <
           subpool->policy->max;
}

static bool host_is_above_floor(const struct pool *pool)
{
    return memory_above_floor(pool) >= 0;
}

static bool has_precedence(const struct queue *queue)
{
    return monotonic_ms() < queue->precedence.lapses_at_ms;
}

static bool ticket_is_after(struct ticket ticket, int64_t number, const struct queue *only)
{
    return ticket.number > number && (!only || ticket.queue == only);
}

/* The memory of those admitted after ticket `number`: from one queue, or from any for NULL. */
static int64_t memory_admitted_after(const struct pool *pool, int64_t number,
                                     const struct queue *only)
{
    const struct slot *slot;
    const struct pool_wait *wait;
    const struct subpool *subpool;
    const struct queue *queue;
    int64_t memory = 0;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        for (int state = 0; state < SLOT_STATES; state++) {
            TAILQ_FOREACH(slot, &subpool->slots[state], link)
                memory += ticket_is_after(slot->ticket, number, only) ? slot->cost : 0;
        }
    }
    TAILQ_FOREACH(queue, &pool->queues, link) {
        TAILQ_FOREACH(wait, &queue->waits, link) {
            if (wait->state == WAIT_ADMITTED && ticket_is_after(wait->ticket, number, only))
                memory += wait->memory;
        }
    }
    return memory;
}

static bool has_waiter_as_large(const struct queue *queue, int64_t memory)
{
    const struct pool_wait *wait;

    TAILQ_FOREACH(wait, &queue->waits, link) {
        if (wait->state == WAIT_QUEUED && wait->memory >= memory)
            return true;
    }
    return false;
}

/* Within one queue, only a request that is still there comes first. */
static bool comes_before(const struct queue *other, const struct pool_wait *wait)
{
    const struct queue *own = wait->queue;

    if (!has_precedence(other))
        return false;
    if (other == own)
        return wait->memory < own->precedence.memory &&
               has_waiter_as_large(own, own->precedence.memory);
    return !has_precedence(own) || other->precedence.ticket < own->precedence.ticket;
}

/* Whether admitting `wait` would keep out a request of `other` that only latecomers now block. */
static bool must_yield(const struct pool_wait *wait, const struct queue *other, bool is_last_chance)
{
    const struct pool *pool = wait->subpool->pool;
    const struct precedence *precedence = &other->precedence;
    int64_t lacking = pool->committed + precedence->memory - memory_budget(pool);

    return comes_before(other, wait) && lacking + wait->memory > 0 &&
           lacking <= memory_admitted_after(pool, precedence->ticket, NULL) &&
           (!is_last_chance || memory_admitted_after(pool, precedence->ticket, wait->queue) > 0);
}

static void precedence_renew(const struct pool_wait *wait)
{
    struct precedence *precedence = &wait->queue->precedence;

    if (!has_precedence(wait->queue))
        *precedence = (struct precedence){.memory = wait->memory,
                                          .ticket = ++wait->subpool->pool->last_ticket};
    if (wait->memory >= precedence->memory)
        precedence->lapses_at_ms = monotonic_ms() + PRECEDENCE_LASTS_MS;
}

bool admission_try(struct pool_wait *wait, bool is_last_chance)
{
    struct pool *pool = wait->subpool->pool;
    struct queue *own = wait->queue;
    const struct queue *other;

    if (!subpool_has_place(wait->subpool) || !host_is_above_floor(pool))
        return false;
    if (pool->committed + wait->memory > memory_budget(pool)) {
        precedence_renew(wait);
        return false;
    }
    TAILQ_FOREACH(other, &pool->queues, link) {
        if (must_yield(wait, other, is_last_chance))
            return false;
    }
    if (wait->memory >= own->precedence.memory)
        own->precedence = (struct precedence){0};
    wait->ticket = (struct ticket){own, ++pool->last_ticket};
    return true;
}

void admission_explain(const struct pool_wait *wait, struct error *err)
{
    const struct subpool *subpool = wait->subpool;
    struct pool *pool = subpool->pool;

    if (!subpool_has_place(subpool))
        error_set(err, ERR_LIMIT,
                  "all %lld sandboxes of policy %s are in use (pool.max); end a session or try "
                  "again shortly",
                  (long long)subpool->policy->max, subpool->name);
    else if (!host_is_above_floor(pool))
        error_set(err, ERR_LIMIT,
                  "the host has %s of memory available, below its floor of %s (--memory-floor); "
                  "end a session or try again shortly",
                  size_text(memory_available(pool)).text,
                  size_text(pool->options.memory_floor).text);
    else
        error_set(err, ERR_LIMIT,
                  "the host is full: sessions hold %s of its memory budget of %s (--overcommit)%s; "
                  "end a session or try again shortly",
                  size_text(pool->committed).text, size_text(memory_budget(pool)).text,
                  pool->committed + wait->memory <= memory_budget(pool)
                      ? ", and the rest is kept for a larger request that came first"
                      : "");
    err->retry_after_s = RETRY_AFTER_S;
}
