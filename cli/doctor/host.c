/* Asks the engine through the daemon's own code, so the two cannot disagree. */
#include "cli/doctor/checkup.h"
#include "common/paths.h"
#include "manager/engine/engine.h"
#include "manager/policy/config.h"

struct question {
    bool is_answered;
    struct error err;  /* kind 0 on success */
    bool starts_guest; /* for an image */
};

static void question_answered(const struct error *err, void *arg)
{
    struct question *question = arg;

    question->is_answered = true;
    if (err)
        question->err = *err;
}

static void image_answered(struct engine_image image, const struct error *err, void *arg)
{
    ((struct question *)arg)->starts_guest = image.starts_guest;
    question_answered(err, arg);
}

static bool question_succeeds(const struct question *question, struct event_base *base)
{
    while (!question->is_answered && event_base_loop(base, EVLOOP_ONCE) == 0)
        ;
    return question->is_answered && !question->err.kind;
}

static void check_image(struct checkup *checkup, struct engine *engine, struct event_base *base,
                        const char *name)
{
    struct question question = {0};

    engine->ops->image(engine, name, image_answered, &question);
    bool is_here = question_succeeds(&question, base);
    if (is_here && question.starts_guest)
        checkup_report(checkup, "image", VERDICT_OK, "%s is here", name);
    else if (is_here || question.err.kind == ERR_NOT_FOUND)
        checkup_report(checkup, "image", VERDICT_FAILED,
                       "%s is %s; build it with `agentctl image build --tag %s`", name,
                       is_here ? "not a Paddock image" : "missing", name);
    else
        checkup_report(checkup, "image", VERDICT_FAILED, "%s", question.err.text);
}

static void check_limits(struct checkup *checkup, const struct engine *engine,
                         const struct config *config)
{
    struct error err;

    for (size_t i = 0; i < config->policy_count; i++) {
        if (!engine->ops->can_enforce(engine, config->policies[i], &err)) {
            checkup_report(checkup, "limits", VERDICT_FAILED, "%s", err.text);
            return;
        }
    }
    checkup_report(checkup, "limits", VERDICT_OK, "%s can enforce %s", engine->name,
                   engine->facts.guards);
}

static void advice_report(const char *topic, const char *advice, void *arg)
{
    checkup_report(arg, topic, VERDICT_NOTE, "%s", advice);
}

static void check_engine(struct checkup *checkup, struct engine *engine, struct event_base *base,
                         const struct config *config)
{
    struct question question = {0};
    scoped_json *images_seen = json_object();

    engine->ops->probe(engine, question_answered, &question);
    const char *problem =
        question_succeeds(&question, base) ? engine->facts.unsuitable : question.err.text;
    checkup_report(checkup, default_engine->id, problem ? VERDICT_FAILED : VERDICT_OK, "%s",
                   problem ? problem : engine->facts.summary);
    if (problem || !config)
        return;
    check_limits(checkup, engine, config);
    for (size_t i = 0; i < config->policy_count; i++) {
        const char *image = config->policies[i]->image;
        if (!json_object_get(images_seen, image))
            check_image(checkup, engine, base, image);
        json_object_set_new(images_seen, image, json_true());
        engine->ops->advise(engine, config->policies[i], advice_report, checkup);
    }
}

void checkup_host(struct checkup *checkup, const char *folder)
{
    scoped_free char *path = folder ? xstrdup(folder) : path_policies_folder();
    struct error err = {
        .text = "none were found in the usual places; name their folder with --policies"};
    struct config *config = path ? config_load(path, &err) : NULL;

    if (config)
        checkup_report(checkup, "policies", VERDICT_OK, "%zu valid in %s", config->policy_count,
                       path);
    else
        checkup_report(checkup, "policies", path ? VERDICT_FAILED : VERDICT_NOTE, "%s", err.text);

    struct event_base *base = event_base_new();
    if (!base)
        abort();
    struct engine *engine = default_engine->open(base, &(struct engine_options){0}, &err);
    if (engine) {
        check_engine(checkup, engine, base, config);
        engine->ops->free(engine);
    } else {
        checkup_report(checkup, default_engine->id, VERDICT_FAILED, "%s", err.text);
    }
    event_base_free(base);
    config_free(config);
}
