/* What this Docker and its host can do. Its API gives neither available memory nor the CPU's
 * features, so those come from /proc: the socket is local, so that host is ours. */
#include "common/units.h"
#include "manager/engine/docker/internal.h"

static void facts_renew(struct docker *docker, const json_t *info)
{
    docker_info_clear(&docker->info);
    docker->info = docker_info_read(docker->version, info);
    if (!docker->cpu_features)
        docker->cpu_features = host_cpu_features();
    docker->engine.facts =
        (struct engine_facts){.version = docker->info.version,
                              .summary = docker->info.summary,
                              .guards = "memory, swap, CPU and process limits, and seccomp",
                              .unsuitable = docker->info.unsuitable,
                              .kernel = docker->info.kernel,
                              .cpu_features = docker->cpu_features};
}

static void info_received(struct docker_call *call, const struct docker_reply *reply)
{
    if (!reply->err)
        facts_renew(call->docker, reply->body);
    call->done.plain(reply->err, call->arg);
}

static void version_received(struct docker_call *call, const struct docker_reply *reply)
{
    struct docker *docker = call->docker;
    struct error err;
    int minor = docker_agreed(reply, &err) ? docker_version_choose(reply->body, &err) : -1;

    if (minor < 0) {
        call->done.plain(&err, call->arg);
        return;
    }
    json_decref(docker->version);
    docker->version = json_incref(reply->body);
    snprintf(docker->prefix, sizeof docker->prefix, "/v1.%d", minor);
    docker_send(call, info_received, docker_get(2 * QUICK_MS), "/info");
}

void docker_probe(struct engine *engine, engine_done_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, NULL, arg);

    call->done.plain = done;
    /* An engine that was upgraded meanwhile may refuse the version agreed before. */
    docker_send_unversioned(call, version_received, docker_get(QUICK_MS), "/version");
}

void docker_ping(struct engine *engine, engine_done_fn *done, void *arg)
{
    struct docker_call *call = docker_call_new(engine, NULL, arg);

    call->done.plain = done;
    docker_send(call, docker_acknowledge, docker_get(QUICK_MS), "/_ping");
}

struct engine_capacity docker_capacity(struct engine *engine)
{
    struct docker *docker = (struct docker *)engine;

    return host_capacity(docker->info.memory, MAX(docker->info.cpus, 1), &docker->memory_reading);
}

bool docker_can_enforce(const struct engine *engine, const struct policy *policy, struct error *err)
{
    const struct docker_info *info = &((const struct docker *)engine)->info;

    if (info->unsuitable)
        return error_set(err, ERR_UNAVAILABLE, "%s", info->unsuitable);
    if (info->cannot_enforce)
        return error_set(err, ERR_UNAVAILABLE, "Docker cannot enforce %s", info->cannot_enforce);
    if (!host_can_place(engine, policy, err))
        return false;
    if (policy->runtime && !json_object_get(info->runtimes, policy->runtime))
        return error_set(err, ERR_UNAVAILABLE,
                         "Docker has no runtime \"%s\"; add it to /etc/docker/daemon.json, or take "
                         "it out of policy %s",
                         policy->runtime, policy->name);
    return true;
}

/* For use between single quotes in a shell. The caller frees it. */
static char *quotes_escape(const char *text)
{
    static const char quote[] = "'\\''";
    char *escaped = xcalloc(strlen(text) * strlen(quote) + 1, 1), *end = escaped;

    for (const char *at = text; *at; at++) {
        if (*at == '\'')
            end = stpcpy(end, quote);
        else
            *end++ = *at;
    }
    return escaped;
}

/* Paddock changes no label itself, since other programs on the host may depend on it. */
static void advise_label(const struct policy *policy, const char *folder, engine_advice_fn *tell,
                         void *arg)
{
    scoped_free char *escaped = quotes_escape(folder);
    scoped_free char *advice =
        xasprintf("Docker enforces SELinux, so sandboxes of policy %s can read the dataset or "
                  "wheelhouse %s only if it is labelled for containers: sudo chcon -R -t "
                  "container_file_t '%s'",
                  policy->name, folder, escaped);

    tell("selinux", advice, arg);
}

static void advise_disk(const struct policy *policy, engine_advice_fn *tell, void *arg)
{
    scoped_free char *advice =
        xasprintf("policy %s keeps files in Docker's volumes, unencrypted, and up to %s in all "
                  "(pool.max workspaces); the limit is measured, not a quota, so give Docker's "
                  "data root an encrypted disk of its own",
                  policy->name, size_text(policy->max * policy->limits.workspace).text);

    tell("disk", advice, arg);
}

void docker_advise(const struct engine *engine, const struct policy *policy, engine_advice_fn *tell,
                   void *arg)
{
    if (policy->limits.workspace_on_disk)
        advise_disk(policy, tell, arg);
    if (!((const struct docker *)engine)->info.has_selinux || policy_needs_cluster(policy))
        return;
    if (policy->wheelhouse)
        advise_label(policy, policy->wheelhouse->host, tell, arg);
    for (size_t i = 0; i < policy->datasets.count; i++)
        advise_label(policy, policy->datasets.items[i].source.host, tell, arg);
}
