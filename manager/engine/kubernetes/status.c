#include "manager/engine/kubernetes/status.h"

#include <signal.h>

#include "manager/engine/kubernetes/manifest.h"

enum { EXIT_BY_SIGNAL = 128 };

/* The item of `list` whose `key` is `value`; or NULL. */
static const json_t *item_find(const json_t *list, const char *key, const char *value)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (equal(json_get_text(json_array_get(list, i), key, NULL), value))
            return json_array_get(list, i);
    }
    return NULL;
}

static const json_t *condition_find(const json_t *report, const char *type, const char *value)
{
    const json_t *condition = item_find(json_object_get(report, "conditions"), "type", type);

    return equal(json_get_text(condition, "status", NULL), value) ? condition : NULL;
}

static const char *words_of(const json_t *object)
{
    return json_get_text(object, "message", json_get_text(object, "reason", "no reason was given"));
}

static const char *node_of(const struct pod_status *status)
{
    return status->node ? status->node : "(none)";
}

static void eviction_read(struct pod_status *status, const json_t *cause)
{
    const char *reason = json_get_text(cause, "reason", NULL);

    status->state = CONTAINER_EVICTED;
    if (equal(reason, "DeletionByTaintManager"))
        status->why = xasprintf("its node %s stopped answering, or was tainted", node_of(status));
    else if (equal(reason, "EvictionByEvictionAPI"))
        status->why = xasprintf("its pod was evicted from node %s, as by a drain", node_of(status));
    else
        status->why =
            xasprintf("its pod was evicted from node %s: %.400s", node_of(status), words_of(cause));
}

/* The runtime says OOMKilled of any container in which a process ever was. */
static void termination_read(struct pod_status *status, const json_t *termination)
{
    const char *reason = json_get_text(termination, "reason", NULL);
    int code = (int)json_get_integer(termination, "exitCode", 0);

    if (equal(reason, "Unknown") || equal(reason, "ContainerStatusUnknown")) {
        status->state = CONTAINER_EVICTED;
        status->why = xasprintf("its node %s restarted", node_of(status));
    } else if (code == EXIT_BY_SIGNAL + SIGKILL && equal(reason, "OOMKilled")) {
        status->state = CONTAINER_OUT_OF_MEMORY;
    } else if (code == EXIT_BY_SIGNAL + SIGKILL || code == EXIT_BY_SIGNAL + SIGTERM) {
        status->state = CONTAINER_KILLED;
    } else {
        status->state = CONTAINER_EXITED;
        status->exit_code = code;
        status->why = xstrdup_or_null(json_get_text(termination, "message", NULL));
    }
}

static void wait_read(struct pod_status *status, const json_t *container, const json_t *wait)
{
    const char *reason = json_get_text(wait, "reason", "");

    if (strstr(reason, "Image")) {
        status->trouble = ERR_NOT_FOUND;
        status->why =
            xasprintf("node %s cannot pull the image %.200s; push it to a registry that "
                      "the node can reach, and name any kubernetes.pull_secrets (%.300s)",
                      node_of(status), json_get_text(container, "image", ""), words_of(wait));
    } else if (ends_with(reason, "Error")) {
        status->trouble = ERR_INTERNAL;
        status->why =
            xasprintf("node %s cannot make its container: %.500s", node_of(status), words_of(wait));
    }
}

static char *text_copy(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key, "");

    return *text ? xstrdup(text) : NULL;
}

struct pod_status pod_status_read(const json_t *pod, bool is_deleted)
{
    const json_t *report = json_object_get(pod, "status");
    const json_t *container =
        item_find(json_object_get(report, "containerStatuses"), "name", CONTAINER_NAME);
    const json_t *state = json_object_get(container, "state");
    const json_t *disruption = condition_find(report, "DisruptionTarget", "True");
    const json_t *unplaced = condition_find(report, "PodScheduled", "False");
    bool has_failed = equal(json_get_text(report, "phase", NULL), "Failed");
    bool is_going =
        is_deleted || json_object_get(json_object_get(pod, "metadata"), "deletionTimestamp");
    struct pod_status status = {.stage = POD_ENDED,
                                .node = text_copy(json_object_get(pod, "spec"), "nodeName"),
                                .image_id = text_copy(container, "imageID")};

    if (disruption && (is_going || has_failed)) {
        eviction_read(&status, disruption);
    } else if (has_failed && json_object_get(report, "reason")) {
        eviction_read(&status, report);
    } else if (is_going) {
        status.state = CONTAINER_KILLED;
    } else if (json_object_get(state, "terminated")) {
        termination_read(&status, json_object_get(state, "terminated"));
    } else if (json_object_get(state, "running")) {
        status.stage = POD_RUNNING;
    } else if (status.node) {
        status.stage = POD_STARTING;
        wait_read(&status, container, json_object_get(state, "waiting"));
    } else {
        status.stage = POD_UNPLACED;
        status.why = unplaced ? xstrdup(words_of(unplaced)) : NULL;
    }
    return status;
}

void pod_status_clear(struct pod_status *status)
{
    free(status->node);
    free(status->image_id);
    free(status->why);
}
