/* What the pool asks the engine in the background: whether it is there, which image each policy
 * now means, and whether it has containers of ours that nobody owns. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum {
    PING_EVERY_MS = 3000,
    LONGEST_PROBE_BACKOFF_MS = 4000,
    IMAGES_EVERY_MS = 15000,
    CHECK_WARM_EVERY_MS = 15000, /* a warm guest exits after a minute without this */
    CHECK_TIMEOUT_MS = 10000,
    SUSPECT_CHECK_TIMEOUT_MS = 2000,
    FIRST_SWEEP_AGAIN_MS = 3000, /* a killed daemon's last create may land after we start */
    SWEEP_EVERY_MS = 60000,
};

struct monitor {
    bool asking;
    int64_t sweeps;
    int64_t backoff_ms, sweep_gap_ms;
    int64_t ask_at_ms, images_at_ms, check_at_ms, sweep_at_ms;
};

static void sandboxes_check(struct pool *pool, enum slot_state state, int64_t timeout_ms)
{
    struct pool_lease *slot;
    struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        TAILQ_FOREACH(slot, &group->slots, link) {
            if (slot->state == state)
                sandbox_check(slot->box, timeout_ms);
        }
    }
}

static void engine_recovered(struct pool *pool, json_t *info)
{
    struct group *group;

    log_info("engine.recovered", "version", json_get_text(info, "version", NULL));
    json_decref(pool->engine_info);
    pool->engine_info = json_incref(info);
    pool->engine_problem.kind = 0;
    *pool->monitor = (struct monitor){.sweep_gap_ms = FIRST_SWEEP_AGAIN_MS};
    TAILQ_FOREACH(group, &pool->groups, link) { /* those failures were the engine's */
        group->failures = 0;
        group->retry_at_ms = 0;
    }
}

static void engine_answered(json_t *result, const struct error *err, void *arg)
{
    struct pool *pool = arg;
    struct monitor *monitor = pool->monitor;

    if (pool->stop_deadline_ms)
        return;
    if (err) {
        if (!pool->engine_problem.kind)
            log_error("engine.lost", "problem", err->text);
        error_set(&pool->engine_problem, ERR_UNAVAILABLE, "%s", err->text);
        monitor->backoff_ms = MIN(MAX(monitor->backoff_ms * 2, 500), LONGEST_PROBE_BACKOFF_MS);
        /* Open streams can outlive the API. Those that hang with it must stop taking requests. */
        sandboxes_check(pool, SLOT_LEASED, SUSPECT_CHECK_TIMEOUT_MS);
        sandboxes_check(pool, SLOT_WARM, SUSPECT_CHECK_TIMEOUT_MS);
    } else if (pool->engine_problem.kind) {
        engine_recovered(pool, result);
    }
    monitor->asking = false;
    monitor->ask_at_ms = monotonic_ms() + (err ? monitor->backoff_ms : PING_EVERY_MS);
    event_schedule(pool->balance);
}

static void engine_ask(struct pool *pool)
{
    const struct engine_ops *ops = pool->engine->ops;

    if (pool->monitor->asking || pool->stop_deadline_ms)
        return;
    pool->monitor->asking = true;
    (pool->engine_problem.kind ? ops->probe : ops->ping)(pool->engine, engine_answered, pool);
}

void monitor_suspect_engine(struct pool *pool)
{
    if (!pool->monitor || pool->engine_problem.kind)
        return;
    engine_ask(pool);
    pool->monitor->images_at_ms = 0;
}

static void group_refuse(struct group *group, const char *problem)
{
    if (!group->refusal.kind || !equal(problem, group->refusal.text))
        log_error("pool.unusable", "policy", group->name, "problem", problem);
    error_set(&group->refusal, ERR_UNAVAILABLE, "%s", problem);
    group_set_image(group, NULL);
}

static void group_use_image(struct group *group, const char *image_id)
{
    group->refusal.kind = 0;
    if (equal(image_id, group->image_id))
        return;
    log_info("pool.image", "policy", group->name, "image", group->policy->image, "id", image_id);
    group_set_image(group, xstrdup(image_id));
    group->pool->monitor->sweep_gap_ms = FIRST_SWEEP_AGAIN_MS;
    group->pool->monitor->sweep_at_ms = monotonic_ms() + FIRST_SWEEP_AGAIN_MS;
    group->failures = 0;
    group->retry_at_ms = 0;
    group->has_started_one = false;
}

struct image_question {
    struct group *group;
    struct policy *policy;
};

static void image_answered(json_t *image, const struct error *err, void *arg)
{
    scoped_free struct image_question *question = arg;
    struct group *group = question->group;
    bool outdated = question->policy != group->policy;
    struct error problem;

    policy_release(question->policy);
    group->resolving = false;
    /* Only "not found" is reason to give up an image that is in use. */
    if (group->pool->stop_deadline_ms ||
        (err && (err->kind == ERR_UNAVAILABLE || (group->image_id && err->kind != ERR_NOT_FOUND))))
        return;
    event_schedule(group->pool->balance);
    if (outdated) {
        monitor_resolve_image(group);
    } else if (err || !engine_can_enforce(group->pool->engine_info, group->policy, &problem)) {
        group_refuse(group, err ? err->text : problem.text);
    } else if (!json_get_flag(image, "is_paddock")) {
        error_set(&problem, ERR_UNAVAILABLE,
                  "image %s does not start Paddock's guest; make one with `agentctl image build`",
                  group->policy->image);
        group_refuse(group, problem.text);
    } else {
        group_use_image(group, json_get_text(image, "id", ""));
    }
}

void monitor_resolve_image(struct group *group)
{
    struct engine *engine = group->pool->engine;

    if (!group->policy || group->resolving || group->pool->engine_problem.kind)
        return;
    struct image_question *question = xcalloc(1, sizeof *question);
    *question = (struct image_question){.group = group, .policy = policy_retain(group->policy)};
    group->resolving = true;
    engine->ops->image(engine, group->policy->image, image_answered, question);
}

static bool pool_owns(const struct pool *pool, const char *container)
{
    const struct pool_lease *slot;
    const struct group *group;

    TAILQ_FOREACH(group, &pool->groups, link) {
        TAILQ_FOREACH(slot, &group->slots, link) {
            if (equal(sandbox_name(slot->box), container))
                return true;
        }
    }
    return snapshots_own(pool->snapshots, container);
}

static void orphan_removed(json_t *result, const struct error *err, void *arg)
{
    if (err) /* the next sweep tries again */
        log_warn("pool.sweep_failed", "problem", err->text);
}

static void containers_listed(json_t *names, const struct error *err, void *arg)
{
    struct pool *pool = arg;
    size_t index;
    json_t *name;

    json_array_foreach(names, index, name) {
        if (!pool_owns(pool, json_string_value(name))) {
            log_info("pool.orphan_removed", "container", json_string_value(name));
            pool->engine->ops->remove(pool->engine, json_string_value(name), orphan_removed, NULL);
        }
    }
}

/* True at most once every `gap_ms`. */
static bool is_due(int64_t *at_ms, int64_t gap_ms)
{
    if (monotonic_ms() < *at_ms)
        return false;
    *at_ms = monotonic_ms() + gap_ms;
    return true;
}

void monitor_tick(struct pool *pool)
{
    struct monitor *monitor = pool->monitor;
    struct group *group;

    if (monotonic_ms() >= monitor->ask_at_ms)
        engine_ask(pool);
    if (is_due(&monitor->check_at_ms, CHECK_WARM_EVERY_MS))
        sandboxes_check(pool, SLOT_WARM, CHECK_TIMEOUT_MS);
    if (pool->engine_problem.kind)
        return;

    bool images_due = is_due(&monitor->images_at_ms, IMAGES_EVERY_MS);
    TAILQ_FOREACH(group, &pool->groups, link) {
        if (images_due || !group->image_id)
            monitor_resolve_image(group);
    }
    if (is_due(&monitor->sweep_at_ms, monitor->sweep_gap_ms)) {
        monitor->sweep_gap_ms = MIN(monitor->sweep_gap_ms * 3, SWEEP_EVERY_MS);
        pool->engine->ops->list(pool->engine, pool->instance, containers_listed, pool);
        if (monitor->sweeps++ > 0) /* by now, the policies have claimed the ones that they need */
            snapshots_sweep(pool->snapshots);
    }
}

void monitor_start(struct pool *pool)
{
    pool->monitor = xcalloc(1, sizeof *pool->monitor);
    pool->monitor->sweep_gap_ms = FIRST_SWEEP_AGAIN_MS;
    monitor_tick(pool);
}
