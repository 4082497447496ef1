#include "manager/snapshot/snapshot.h"

#include <sys/queue.h>

#include "common/log.h"
#include "common/tokens.h"
#include "common/wire/timer.h"

enum { MAKE_TIMEOUT_MS = 300000, FIRST_RETRY_MS = 15000, LONGEST_RETRY_MS = 3600000 };

enum snapshot_state { SNAPSHOT_MAKING, SNAPSHOT_READY, SNAPSHOT_FAILED };

struct snapshot {
    struct snapshots *snapshots;
    int references;
    char *volume, *file, *image_id;
    char *node; /* or NULL */
    struct policy *maker_policy;
    json_t *preload;
    enum snapshot_state state;
    struct error failure;
    struct sandbox *maker; /* until its container is removed */
    bool maker_leaving;
    char complaint[512]; /* the last line of the maker's stderr */
    struct event *retry;
    int64_t retry_ms;
    TAILQ_ENTRY(snapshot) link;
};

struct snapshots {
    struct event_base *base;
    struct engine *engine;
    char *instance;
    void (*changed)(void *arg);
    void *arg;
    TAILQ_HEAD(, snapshot) all;
    int engine_calls;
};

static void snapshot_free(struct snapshot *snapshot)
{
    TAILQ_REMOVE(&snapshot->snapshots->all, snapshot, link);
    if (snapshot->maker)
        sandbox_free(snapshot->maker);
    event_free(snapshot->retry);
    policy_release(snapshot->maker_policy);
    json_decref(snapshot->preload);
    free(snapshot->volume);
    free(snapshot->file);
    free(snapshot->image_id);
    free(snapshot->node);
    free(snapshot);
}

static void maker_removed(void *arg)
{
    struct snapshot *snapshot = arg;
    struct snapshots *snapshots = snapshot->snapshots;

    sandbox_free(snapshot->maker);
    snapshot->maker = NULL;
    snapshot->maker_leaving = false;
    if (snapshot->references == 0)
        snapshot_free(snapshot);
    snapshots->changed(snapshots->arg);
}

static void maker_dismiss(struct snapshot *snapshot)
{
    if (snapshot->maker && !snapshot->maker_leaving) {
        snapshot->maker_leaving = true;
        sandbox_remove(snapshot->maker, maker_removed, snapshot);
    }
}

static void snapshot_fail(struct snapshot *snapshot, const char *why)
{
    snapshot->state = SNAPSHOT_FAILED;
    error_set(&snapshot->failure, ERR_UNAVAILABLE, "%s", why);
    snapshot->retry_ms = MIN(MAX(snapshot->retry_ms * 4, FIRST_RETRY_MS), LONGEST_RETRY_MS);
    timer_start(snapshot->retry, snapshot->retry_ms);
    log_warn("snapshot.unused", "volume", snapshot->volume, "node", snapshot->node, "why", why);
    maker_dismiss(snapshot);
    snapshot->snapshots->changed(snapshot->snapshots->arg);
}

static void maker_output(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    char *line = ((struct snapshot *)arg)->complaint;
    size_t length = strlen(line);

    for (size_t i = 0; is_stderr && i < size; i++) {
        if (length > 0 && line[length - 1] == '\n')
            length = 0;
        if (length < sizeof((struct snapshot *)0)->complaint - 1)
            line[length++] = bytes[i];
    }
    line[length] = '\0';
}

static void maker_event(json_t *event, void *arg)
{
}

static void maker_finished(json_t *reply, const struct error *err, void *arg)
{
    struct snapshot *snapshot = arg;

    if (snapshot->maker_leaving)
        return;
    snapshot->complaint[strcspn(snapshot->complaint, "\n")] = '\0';
    if (err) {
        snapshot_fail(snapshot, err->text);
    } else if (json_get_flag(reply, "out_of_memory")) {
        snapshot_fail(snapshot, "making it ran out of memory");
    } else if (json_get_integer(reply, "exit_code", -1) != 0) {
        snapshot_fail(snapshot,
                      *snapshot->complaint ? snapshot->complaint : "its maker was killed");
    } else {
        snapshot->state = SNAPSHOT_READY;
        log_info("snapshot.ready", "volume", snapshot->volume, "node", snapshot->node);
        maker_dismiss(snapshot);
        snapshot->snapshots->changed(snapshot->snapshots->arg);
    }
}

/* What the names of a node's files start with. The caller frees it. */
static char *node_prefix(const char *node)
{
    return xasprintf("%.16s-", token_sha256(node, strlen(node)).text);
}

/* Nothing else can reach a node's disk, so a maker there also removes the node's earlier files. */
static json_t *maker_request(const struct snapshot *snapshot)
{
    scoped_free char *preload = module_list_text(snapshot->preload);
    scoped_free char *path = xasprintf("/home/user/%s", snapshot->file);
    scoped_free char *outdated = snapshot->node ? node_prefix(snapshot->node) : NULL;

    return json_pack("{s:s,s:[s,s,s,s,s,s*],s:{s:s}}", "op", "command.start", "argv",
                     "/opt/paddock/venv/bin/python", "-P", "-m", "paddock_snapshot", path, outdated,
                     "env", "PADDOCK_PRELOAD", preload);
}

static void maker_attached(void *arg)
{
    static const struct call_handler handler = {
        .output = maker_output, .event = maker_event, .done = maker_finished};
    struct snapshot *snapshot = arg;
    struct error err;

    if (snapshot->node && !equal(sandbox_place(snapshot->maker).image_id, snapshot->image_id)) {
        snapshot_fail(snapshot, "the image changed on its node meanwhile");
        return;
    }
    sandbox_call(snapshot->maker,
                 json_pack("{s:s,s:i}", "op", "lease", "expires_in_ms", MAKE_TIMEOUT_MS), NULL,
                 NULL, &err);
    struct call *call =
        sandbox_call(snapshot->maker, maker_request(snapshot), &handler, snapshot, &err);
    if (call)
        call_set_timeout(call, MAKE_TIMEOUT_MS);
    else
        snapshot_fail(snapshot, err.text);
}

static void maker_detached(void *arg)
{
    snapshot_fail(arg, "the connection to its maker was lost");
}

static void maker_ended(enum sandbox_fate fate, const struct error *why, void *arg)
{
    snapshot_fail(arg, why->text);
}

/* A volume that is there already, from before a crash, is only checked. */
static void snapshot_make(evutil_socket_t fd, short what, void *arg)
{
    static const struct sandbox_handler handler = {
        .attached = maker_attached, .detached = maker_detached, .ended = maker_ended};
    struct snapshot *snapshot = arg;
    const struct snapshots *snapshots = snapshot->snapshots;
    scoped_free char *name = xasprintf("paddock-snapshot-%s", token_random(12).text);
    struct sandbox_spec spec = {.name = name,
                                .instance = snapshots->instance,
                                .image_id = snapshot->node ? snapshot->maker_policy->image
                                                           : snapshot->image_id,
                                .node = snapshot->node,
                                .policy = snapshot->maker_policy,
                                .snapshot = snapshot->volume,
                                .makes_snapshot = true};

    if (snapshot->maker) { /* the last one is still being removed */
        timer_start(snapshot->retry, 1000);
        return;
    }
    snapshot->complaint[0] = '\0';
    snapshot->maker = sandbox_create(snapshots->base, snapshots->engine, &spec, &handler, snapshot);
}

static char *volume_prefix(const struct snapshots *snapshots)
{
    return xasprintf("paddock-snapshot-%s-", snapshots->instance);
}

/* By the policy's name, so that what a changed policy leaves on a node is in its maker's reach. */
char *snapshots_node_volume(const struct snapshots *snapshots, const struct policy *policy)
{
    scoped_free char *prefix = volume_prefix(snapshots);

    return xasprintf("%s%s", prefix, policy->name);
}

/* It is named by all that a saved interpreter depends on. A node's kernel and CPU are not known
 * here, but the restorer checks them too. */
static char *keyed_name(const struct snapshots *snapshots, const struct policy *policy,
                        const char *image_id, const char *node)
{
    const struct engine_facts *host = &snapshots->engine->facts;
    scoped_free char *prefix = node ? node_prefix(node) : volume_prefix(snapshots);
    scoped_free char *preload = module_list_text(policy->preload);
    scoped_free char *key = xasprintf(
        "%s\n%s\n%s\n%lld\n%s\n%s", image_id, preload, policy->runtime ? policy->runtime : "",
        (long long)(policy->limits.millicpus + 999) / 1000, host->kernel, host->cpu_features);

    return xasprintf("%s%.16s", prefix, token_sha256(key, strlen(key)).text);
}

/* The same image, runtime, placement and CPUs, memory enough, and none of the team's data. */
static struct policy *maker_policy_new(const struct policy *policy)
{
    struct policy *maker = xcalloc(1, sizeof *maker);

    *maker = (struct policy){.references = 1,
                             .name = xstrdup("snapshot"),
                             .image = xstrdup(policy->image),
                             .runtime = xstrdup_or_null(policy->runtime),
                             .placement = placement_copy(&policy->placement),
                             .preload = json_array(),
                             .limits = {.memory = MAX(policy->limits.memory, 2 * GIB),
                                        .workspace = 64 * MIB,
                                        .millicpus = (policy->limits.millicpus + 999) / 1000 * 1000,
                                        .pids = 256}};
    return maker;
}

static struct snapshot *snapshot_find(const struct snapshots *snapshots, const char *volume,
                                      const char *file)
{
    struct snapshot *snapshot;

    TAILQ_FOREACH(snapshot, &snapshots->all, link) {
        if (snapshot->references > 0 && equal(snapshot->volume, volume) &&
            equal(snapshot->file, file))
            break;
    }
    return snapshot;
}

struct snapshot *snapshot_obtain(struct snapshots *snapshots, const struct policy *policy,
                                 const char *image_id, const char *node)
{
    scoped_free char *name = keyed_name(snapshots, policy, image_id, node);
    scoped_free char *volume = node ? snapshots_node_volume(snapshots, policy) : xstrdup(name);
    const char *file = node ? name : SNAPSHOT_FILE;
    struct snapshot *snapshot = snapshot_find(snapshots, volume, file);

    if (!snapshot) {
        snapshot = xcalloc(1, sizeof *snapshot);
        *snapshot = (struct snapshot){.snapshots = snapshots,
                                      .volume = xstrdup(volume),
                                      .file = xstrdup(file),
                                      .image_id = xstrdup(image_id),
                                      .node = xstrdup_or_null(node),
                                      .maker_policy = maker_policy_new(policy),
                                      .preload = json_incref(policy->preload)};
        snapshot->retry = evtimer_new(snapshots->base, snapshot_make, snapshot);
        TAILQ_INSERT_TAIL(&snapshots->all, snapshot, link);
        snapshot_make(-1, 0, snapshot);
    }
    snapshot->references++;
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (--snapshot->references > 0)
        return;
    evtimer_del(snapshot->retry);
    if (snapshot->maker)
        maker_dismiss(snapshot);
    else
        snapshot_free(snapshot);
}

const char *snapshot_volume(const struct snapshot *snapshot)
{
    return snapshot->volume;
}

const char *snapshot_file(const struct snapshot *snapshot)
{
    return snapshot->file;
}

bool snapshot_is_ready(const struct snapshot *snapshot)
{
    return snapshot->state == SNAPSHOT_READY;
}

bool snapshot_is_being_made(const struct snapshot *snapshot)
{
    return snapshot->state == SNAPSHOT_MAKING;
}

const char *snapshot_explain(const struct snapshot *snapshot)
{
    if (snapshot->state == SNAPSHOT_FAILED)
        return snapshot->failure.text;
    return snapshot->state == SNAPSHOT_READY ? "it passed its self-check" : "it is being made";
}

void snapshot_distrust(struct snapshot *snapshot, const char *why)
{
    if (snapshot_is_ready(snapshot))
        snapshot_fail(snapshot, why);
}

bool snapshots_own(const struct snapshots *snapshots, const char *container)
{
    const struct snapshot *snapshot;

    TAILQ_FOREACH(snapshot, &snapshots->all, link) {
        if (snapshot->maker && equal(sandbox_name(snapshot->maker), container))
            return true;
    }
    return false;
}

static void sweep_call_returned(const struct error *err, void *arg)
{
    struct snapshots *snapshots = arg;

    snapshots->engine_calls--;
    snapshots->changed(snapshots->arg);
}

/* The first release gave its volumes no purpose, so those are known by their names. */
static bool holds_snapshot(const struct snapshots *snapshots, const struct engine_volume *volume)
{
    scoped_free char *prefix = volume_prefix(snapshots);

    return volume->purpose ? equal(volume->purpose, SNAPSHOT_PURPOSE)
                           : starts_with(volume->name, prefix);
}

static void volumes_listed(const struct engine_volume *volumes, size_t count,
                           const struct error *err, void *arg)
{
    struct snapshots *snapshots = arg;
    struct engine *engine = snapshots->engine;

    for (size_t i = 0; i < count; i++) {
        if (holds_snapshot(snapshots, &volumes[i]) &&
            !snapshot_find(snapshots, volumes[i].name, SNAPSHOT_FILE)) {
            snapshots->engine_calls++;
            engine->ops->remove_volume(engine, volumes[i].name, sweep_call_returned, snapshots);
        }
    }
    sweep_call_returned(err, snapshots);
}

void snapshots_sweep(struct snapshots *snapshots)
{
    if (!snapshots->engine->ops->list_volumes)
        return;
    snapshots->engine_calls++;
    snapshots->engine->ops->list_volumes(snapshots->engine, snapshots->instance, volumes_listed,
                                         snapshots);
}

bool snapshots_busy(const struct snapshots *snapshots)
{
    const struct snapshot *snapshot;

    TAILQ_FOREACH(snapshot, &snapshots->all, link) {
        if (snapshot->maker_leaving)
            return true;
    }
    return snapshots->engine_calls > 0;
}

struct snapshots *snapshots_new(struct event_base *base, struct engine *engine,
                                const char *instance, void (*changed)(void *arg), void *arg)
{
    struct snapshots *snapshots = xcalloc(1, sizeof *snapshots);

    *snapshots = (struct snapshots){.base = base,
                                    .engine = engine,
                                    .instance = xstrdup(instance),
                                    .changed = changed,
                                    .arg = arg};
    TAILQ_INIT(&snapshots->all);
    return snapshots;
}

void snapshots_free(struct snapshots *snapshots)
{
    struct snapshot *snapshot, *next;

    TAILQ_FOREACH_REMOVING(snapshot, next, &snapshots->all, link)
        snapshot_free(snapshot);
    free(snapshots->instance);
    free(snapshots);
}
