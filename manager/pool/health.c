/* Whether the engine answers, and whether the guests behind it do. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum {
    PING_EVERY_MS = 3000,
    FIRST_PROBE_BACKOFF_MS = 500,
    LONGEST_PROBE_BACKOFF_MS = 4000,
    CHECK_WARM_EVERY_MS = 15000, /* a warm guest exits after a minute without this */
    CHECK_TIMEOUT_MS = 10000,
    SUSPECT_CHECK_TIMEOUT_MS = 2000,
};

static void sandboxes_check(struct pool *pool, enum slot_state state, int64_t timeout_ms)
{
    struct slot *slot;
    struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        TAILQ_FOREACH(slot, &subpool->slots[state], link)
            sandbox_check(slot->box, timeout_ms);
    }
}

static void engine_lost(struct pool *pool, const struct error *err)
{
    struct health *health = &pool->chores.health;

    if (!pool->engine_problem.kind)
        log_error("engine.lost", "problem", err->text);
    error_set(&pool->engine_problem, ERR_UNAVAILABLE, "%s", err->text);
    health->backoff_ms =
        MIN(MAX(health->backoff_ms * 2, FIRST_PROBE_BACKOFF_MS), LONGEST_PROBE_BACKOFF_MS);
    /* Open streams can outlive the API. Those that hang with it must stop taking requests. */
    sandboxes_check(pool, SLOT_LEASED, SUSPECT_CHECK_TIMEOUT_MS);
    sandboxes_check(pool, SLOT_WARM, SUSPECT_CHECK_TIMEOUT_MS);
}

static void engine_recovered(struct pool *pool)
{
    struct subpool *subpool;

    log_info("engine.recovered", "version", pool->engine->facts.version);
    pool->engine_problem.kind = 0;
    pool->chores = (struct chores){0};
    TAILQ_FOREACH(subpool, &pool->subpools, link)
        subpool_forget_failures(subpool); /* they were the engine's */
}

static void engine_answered(const struct error *err, void *arg)
{
    struct pool *pool = arg;
    struct health *health = &pool->chores.health;

    if (pool->stop_deadline_ms)
        return;
    if (err)
        engine_lost(pool, err);
    else if (pool->engine_problem.kind)
        engine_recovered(pool);
    health->is_asking = false;
    health->ask_at_ms = monotonic_ms() + (err ? health->backoff_ms : PING_EVERY_MS);
    event_schedule(pool->balance);
}

static void engine_ask(struct pool *pool)
{
    struct engine *engine = pool->engine;

    if (pool->chores.health.is_asking || pool->stop_deadline_ms)
        return;
    pool->chores.health.is_asking = true;
    if (pool->engine_problem.kind) /* it may come back as another version */
        engine->ops->probe(engine, engine_answered, pool);
    else
        engine->ops->ping(engine, engine_answered, pool);
}

void health_suspect_engine(struct pool *pool)
{
    if (!pool->is_configured || pool->engine_problem.kind)
        return;
    engine_ask(pool);
    pool->chores.images_at_ms = 0;
}

void health_tick(struct pool *pool)
{
    struct health *health = &pool->chores.health;

    if (monotonic_ms() >= health->ask_at_ms)
        engine_ask(pool);
    if (chore_is_due(&health->check_at_ms, CHECK_WARM_EVERY_MS))
        sandboxes_check(pool, SLOT_WARM, CHECK_TIMEOUT_MS);
}
