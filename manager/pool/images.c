/* Which image each policy now means, and whether the engine can run it. */
#include "common/log.h"
#include "manager/pool/internal.h"

enum { IMAGES_EVERY_MS = 15000 };

static void subpool_refuse(struct subpool *subpool, const char *problem)
{
    if (!subpool->refusal.kind || !equal(problem, subpool->refusal.text))
        log_error("pool.unusable", "policy", subpool->name, "problem", problem);
    error_set(&subpool->refusal, ERR_UNAVAILABLE, "%s", problem);
    subpool_set_image(subpool, NULL);
}

static void subpool_use_image(struct subpool *subpool, const char *image_id)
{
    subpool->refusal.kind = 0;
    if (equal(image_id, subpool->image_id))
        return;
    log_info("pool.image", "policy", subpool->name, "image", subpool->policy->image, "id",
             image_id);
    subpool_set_image(subpool, xstrdup(image_id));
    sweep_soon(subpool->pool);
    subpool_forget_failures(subpool);
    subpool->has_started_one = false;
}

/* An engine that does not answer says nothing about an image, and only "not found" is reason to
 * give up one that is in use. */
static bool failure_is_conclusive(const struct subpool *subpool, const struct error *err)
{
    return subpool->image_id ? err->kind == ERR_NOT_FOUND : err->kind != ERR_UNAVAILABLE;
}

bool subpool_has_image(const struct subpool *subpool, struct error *err)
{
    return subpool->image_id ||
           error_set(err, ERR_UNAVAILABLE,
                     "the image of policy %s is not ready; a new one may take a minute or more to "
                     "unpack, so try again shortly",
                     subpool->name);
}

struct image_question {
    struct subpool *subpool;
    struct policy *policy;
};

static void image_answered(struct engine_image image, const struct error *err, void *arg)
{
    scoped_free struct image_question *question = arg;
    struct subpool *subpool = question->subpool;
    const struct engine *engine = subpool->pool->engine;
    bool outdated = question->policy != subpool->policy;
    struct error problem;

    policy_release(question->policy);
    subpool->resolving = false;
    if (subpool->pool->stop_deadline_ms || (err && !failure_is_conclusive(subpool, err)))
        return;
    event_schedule(subpool->pool->balance);
    if (outdated) {
        image_resolve(subpool);
    } else if (err || !engine->ops->can_enforce(engine, subpool->policy, &problem)) {
        subpool_refuse(subpool, err ? err->text : problem.text);
    } else if (!image.starts_guest) {
        error_set(&problem, ERR_UNAVAILABLE,
                  "image %s does not start Paddock's guest; make one with `agentctl image build`",
                  subpool->policy->image);
        subpool_refuse(subpool, problem.text);
    } else {
        subpool_use_image(subpool, image.id);
    }
}

void image_resolve(struct subpool *subpool)
{
    struct engine *engine = subpool->pool->engine;

    if (!subpool->policy || subpool->resolving || subpool->pool->engine_problem.kind)
        return;
    struct image_question *question = xcalloc(1, sizeof *question);
    *question =
        (struct image_question){.subpool = subpool, .policy = policy_retain(subpool->policy)};
    subpool->resolving = true;
    engine->ops->image(engine, subpool->policy->image, image_answered, question);
}

void images_tick(struct pool *pool)
{
    bool is_due = chore_is_due(&pool->chores.images_at_ms, IMAGES_EVERY_MS);
    struct subpool *subpool;

    TAILQ_FOREACH(subpool, &pool->subpools, link) {
        if (is_due || !subpool->image_id)
            image_resolve(subpool);
    }
}
