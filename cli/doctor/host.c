/* Asks Docker through the daemon's own engine code, so the two cannot disagree. */
#include "cli/doctor/checkup.h"
#include "common/paths.h"
#include "common/units.h"
#include "manager/engine/engine.h"
#include "manager/policy/config.h"

struct question {
    struct event_base *base;
    bool is_answered;
    json_t *answer; /* NULL on failure */
    struct error err;
};

static void question_answered(json_t *result, const struct error *err, void *arg)
{
    struct question *question = arg;

    question->is_answered = true;
    question->answer = json_incref(result);
    if (err)
        question->err = *err;
}

static json_t *question_wait(struct question *question)
{
    while (!question->is_answered && event_base_loop(question->base, EVLOOP_ONCE) == 0)
        ;
    return question->answer;
}

static void check_image(struct checkup *checkup, struct engine *engine, struct event_base *base,
                        const char *name)
{
    struct question question = {.base = base};

    engine->ops->image(engine, name, question_answered, &question);
    scoped_json *image = question_wait(&question);
    if (json_get_flag(image, "is_paddock"))
        checkup_report(checkup, "image", VERDICT_OK, "%s is here", name);
    else if (image || question.err.kind == ERR_NOT_FOUND)
        checkup_report(checkup, "image", VERDICT_FAILED,
                       "%s is %s; build it with `agentctl image build --tag %s`", name,
                       image ? "not a Paddock image" : "missing", name);
    else
        checkup_report(checkup, "image", VERDICT_FAILED, "%s", question.err.text);
}

/* Paddock changes no label itself, since other programs on the host may depend on it. */
static void explain_labels(struct checkup *checkup, const struct policy *policy)
{
    scoped_json *folders = json_pack("[s*]", policy->wheelhouse);
    size_t index;
    json_t *item;

    for (size_t i = 0; i < policy->datasets.count; i++)
        json_array_append_new(folders, json_string(policy->datasets.items[i].host));
    json_array_foreach(folders, index, item)
        checkup_report(checkup, "selinux", VERDICT_NOTE,
                       "Docker enforces SELinux, so sandboxes of policy %s can read the dataset or "
                       "wheelhouse %s only if it is labelled for containers: sudo chcon -R -t "
                       "container_file_t '%s'",
                       policy->name, json_string_value(item), json_string_value(item));
}

static void check_engine(struct checkup *checkup, struct engine *engine, struct event_base *base,
                         const struct config *config)
{
    struct question question = {.base = base};
    scoped_json *images = json_object();
    struct error err;
    bool enforces_all = true;

    engine->ops->probe(engine, question_answered, &question);
    scoped_json *info = question_wait(&question);
    if (!info) {
        checkup_report(checkup, "docker", VERDICT_FAILED, "%s", question.err.text);
        return;
    }
    const char *unsuitable = json_get_text(info, "unsuitable", NULL);
    if (unsuitable) {
        checkup_report(checkup, "docker", VERDICT_FAILED, "%s", unsuitable);
        return;
    }
    checkup_report(
        checkup, "docker", VERDICT_OK, "Docker %s%s, cgroup v%s, %lld CPUs, %s of memory",
        json_get_text(info, "version", ""), json_get_flag(info, "rootless") ? " (rootless)" : "",
        json_get_text(info, "cgroup_version", ""), (long long)json_get_integer(info, "cpus", 0),
        size_text(json_get_integer(info, "memory_bytes", 0)).text);
    if (!config)
        return;
    for (size_t i = 0; i < config->policy_count && enforces_all; i++)
        enforces_all = engine_can_enforce(info, config->policies[i], &err);
    checkup_report(checkup, "limits", enforces_all ? VERDICT_OK : VERDICT_FAILED, "%s",
                   enforces_all
                       ? "Docker can enforce memory, swap, CPU and process limits, and seccomp"
                       : err.text);
    for (size_t i = 0; i < config->policy_count; i++) {
        const char *image = config->policies[i]->image;
        if (!json_object_get(images, image))
            check_image(checkup, engine, base, image);
        json_object_set_new(images, image, json_true());
        if (json_get_flag(info, "selinux"))
            explain_labels(checkup, config->policies[i]);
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
    struct engine *engine = docker_new(base, getenv("DOCKER_HOST"), &err);
    if (engine) {
        check_engine(checkup, engine, base, config);
        engine->ops->free(engine);
    } else {
        checkup_report(checkup, "docker", VERDICT_FAILED, "%s", err.text);
    }
    event_base_free(base);
    config_free(config);
}
