#include "manager/engine/kubernetes/manifest.h"

#include <ctype.h>
#include <sodium.h>

#include "common/values.h"

#define PASSWD_ANNOTATION "paddock.passwd"

enum {
    /* A pod has no process limit of its own, and RLIMIT_NPROC counts a uid across the node. So each
     * pod draws a uid, from above those of people and of user namespaces' usual ranges. */
    FIRST_UID = 1900000000,
    UID_COUNT = 200000000,
    /* A sandbox is mostly idle, so unless its policy asks for more, memory alone decides how many
       fit. */
    REQUESTED_MILLICPUS = 10,
    /* After the cluster has given up on a node. Kubernetes would wait five minutes more. */
    LOST_NODE_TOLERANCE_S = 10,
};

struct storage {
    json_t *volumes, *mounts;
};

char *pod_name_of(const char *name)
{
    char *spelt = xstrdup(name);

    for (char *at = spelt; *at; at++)
        *at = isalnum((unsigned char)*at) ? (char)tolower((unsigned char)*at) : '-';
    return spelt;
}

static json_t *quantity(int64_t count, const char *unit)
{
    return json_sprintf("%lld%s", (long long)count, unit);
}

/* Takes `source`. A claim that is mounted twice must be one volume, or the pod never starts. */
static void storage_add(struct storage *storage, json_t *source, const char *at, const char *folder,
                        bool is_read_only)
{
    const json_t *claim = json_object_get(source, "persistentVolumeClaim");
    size_t index = 0, count = json_array_size(storage->volumes);

    while (index < count &&
           !json_equal(claim, json_object_get(json_array_get(storage->volumes, index),
                                              "persistentVolumeClaim")))
        index++;
    json_object_set_new(source, "name", json_sprintf("v%zu", index));
    json_array_append_new(storage->mounts,
                          json_pack("{s:O,s:s,s:s*,s:b}", "name", json_object_get(source, "name"),
                                    "mountPath", at, "subPath", folder, "readOnly", is_read_only));
    if (index == count)
        json_array_append(storage->volumes, source);
    json_decref(source);
}

static json_t *empty_folder(const char *medium, int64_t size)
{
    return json_pack("{s:{s:s,s:o}}", "emptyDir", "medium", medium, "sizeLimit",
                     quantity(size, ""));
}

static json_t *claim_of(const char *name, bool is_read_only)
{
    return json_pack("{s:{s:s,s:b}}", "persistentVolumeClaim", "claimName", name, "readOnly",
                     is_read_only);
}

static struct storage storage_of(const struct sandbox_plan *plan, const char *snapshot_claim)
{
    struct storage storage = {json_array(), json_array()};

    for (size_t i = 0; i < plan->memory_mount_count; i++) {
        const struct memory_mount *mount = &plan->memory_mounts[i];
        storage_add(&storage, empty_folder("Memory", mount->size), mount->at, NULL, false);
    }
    /* The guest holds the limit. The node evicts the pod only if that has failed. */
    if (plan->disk.at)
        storage_add(&storage, empty_folder("", 2 * plan->disk.size + GIB), plan->disk.at, NULL,
                    false);
    for (size_t i = 0; i < plan->host_mount_count; i++) {
        const struct host_mount *mount = &plan->host_mounts[i];
        storage_add(&storage, claim_of(mount->source->claim, true), mount->at, mount->source->path,
                    true);
    }
    /* The claim itself is writable, since the node makes the volume's folder in it. */
    if (plan->volume.name)
        storage_add(&storage, claim_of(snapshot_claim, false), plan->volume.at, plan->volume.name,
                    !plan->volume.is_writable);
    storage_add(&storage,
                json_pack("{s:{s:[{s:s,s:{s:s}}]}}", "downwardAPI", "items", "path", "passwd",
                          "fieldRef", "fieldPath", "metadata.annotations['" PASSWD_ANNOTATION "']"),
                "/etc/passwd", "passwd", true);
    return storage;
}

/* Kubernetes expands $(NAME) in a value, unless its dollar is doubled. */
static json_t *variable(const char *name, const char *value)
{
    scoped_free char *escaped = xcalloc(2 * strlen(value) + 1, 1);

    for (char *end = escaped; *value; value++) {
        *end++ = *value;
        if (*value == '$')
            *end++ = '$';
    }
    return json_pack("{s:s,s:s}", "name", name, "value", escaped);
}

static json_t *number_variable(const char *name, int64_t value)
{
    return json_pack("{s:s,s:o}", "name", name, "value", quantity(value, ""));
}

/* No field of a pod gives the first three guards, so the guest does. */
static json_t *environment(const struct sandbox_plan *plan)
{
    json_t *list = json_pack("[o,o,o]", number_variable("PADDOCK_GUARD_NETWORK", 1),
                             number_variable("PADDOCK_PROCESS_LIMIT", plan->processes),
                             number_variable("PADDOCK_OPEN_FILES", plan->open_files));

    for (size_t i = 0; i < plan->environment.count; i++) {
        const struct plan_pair *pair = &plan->environment.items[i];
        json_array_append_new(list, variable(pair->name, pair->value));
    }
    return list;
}

static json_t *resources(const struct sandbox_plan *plan, double overcommit)
{
    double share = 1 / MAX(overcommit, 1);
    int64_t millicpus = MAX(plan->placement->requested_millicpus, REQUESTED_MILLICPUS);
    json_t *requests = JSON_OBJECT_OF({
        {"cpu", quantity(millicpus, "m")},
        {"memory", quantity((int64_t)((double)plan->memory * share), "")},
        {"ephemeral-storage",
         plan->disk.at ? quantity((int64_t)((double)plan->disk.size * share), "") : NULL},
    });

    return json_pack("{s:o,s:{s:o,s:o}}", "requests", requests, "limits", "cpu",
                     quantity(plan->millicpus, "m"), "memory", quantity(plan->memory, ""));
}

static json_t *security_context(int uid, int gid)
{
    return JSON_OBJECT_OF({
        {"runAsNonRoot", json_true()},
        {"runAsUser", json_integer(uid)},
        {"runAsGroup", json_integer(gid)},
        {"allowPrivilegeEscalation", json_false()},
        {"readOnlyRootFilesystem", json_true()},
        {"capabilities", json_pack("{s:[s]}", "drop", "ALL")},
        {"seccompProfile", json_pack("{s:s}", "type", "RuntimeDefault")},
    });
}

static bool tolerates(const json_t *tolerations, const char *taint)
{
    for (size_t i = 0; i < json_array_size(tolerations); i++) {
        if (equal(json_get_text(json_array_get(tolerations, i), "key", NULL), taint))
            return true;
    }
    return false;
}

/* Ours come first, since the first that matches a taint decides. */
static json_t *tolerations(const struct placement *placement)
{
    static const char *const taints[] = {"node.kubernetes.io/not-ready",
                                         "node.kubernetes.io/unreachable"};
    json_t *list = json_array();

    for (size_t i = 0; i < COUNT_OF(taints); i++) {
        if (!tolerates(placement->tolerations, taints[i]))
            json_array_append_new(list, json_pack("{s:s,s:s,s:s,s:i}", "key", taints[i], "operator",
                                                  "Exists", "effect", "NoExecute",
                                                  "tolerationSeconds", LOST_NODE_TOLERANCE_S));
    }
    json_array_extend(list, placement->tolerations);
    return list;
}

/* Their requests are too small for the scheduler to spread them by, but each may take a CPU. */
static json_t *spreading(void)
{
    return json_pack("[{s:i,s:s,s:s,s:{s:[{s:s,s:s}]}}]", "maxSkew", 1, "topologyKey",
                     "kubernetes.io/hostname", "whenUnsatisfiable", "ScheduleAnyway",
                     "labelSelector", "matchExpressions", "key", INSTANCE_LABEL, "operator",
                     "Exists");
}

static json_t *pull_secrets(const struct placement *placement)
{
    json_t *list = json_array(), *name;
    size_t index;

    json_array_foreach(placement->pull_secrets, index, name)
        json_array_append_new(list, json_pack("{s:O}", "name", name));
    return list;
}

/* A label's value must end with a letter or a digit, and a policy's name need not. */
static json_t *labels(const struct plan_pairs *pairs)
{
    json_t *object = json_pack("{s:s}", "sidecar.istio.io/inject", "false");

    for (size_t i = 0; i < pairs->count; i++) {
        const char *value = pairs->items[i].value;
        size_t length = strlen(value);
        while (length > 0 && !isalnum((unsigned char)value[length - 1]))
            length--;
        json_object_set_new(object, pairs->items[i].name, json_stringn(value, length));
    }
    return object;
}

static json_t *metadata(const struct sandbox_plan *plan, int uid)
{
    scoped_free char *name = pod_name_of(plan->name);
    json_t *annotations = JSON_OBJECT_OF({
        {NAME_ANNOTATION, json_string(plan->name)},
        {PASSWD_ANNOTATION, json_sprintf("root:x:0:0:root:/root:/bin/bash\n"
                                         "user:x:%d:%d::/home/user:/bin/bash\n",
                                         uid, plan->uid)},
        {"linkerd.io/inject", json_string("disabled")},
    });

    return json_pack("{s:s,s:o,s:o}", "name", name, "labels", labels(&plan->labels), "annotations",
                     annotations);
}

json_t *pod_manifest(const struct sandbox_plan *plan, const struct manifest_settings *settings)
{
    int uid = FIRST_UID + (int)randombytes_uniform(UID_COUNT);
    struct storage storage = storage_of(plan, settings->snapshot_claim);
    json_t *container = JSON_OBJECT_OF({
        {"name", json_string(CONTAINER_NAME)},
        {"image", json_string(plan->image_id)},
        {"command", json_pack("[s]", plan->program)},
        {"env", environment(plan)},
        {"resources", resources(plan, settings->overcommit)},
        {"securityContext", security_context(uid, plan->uid)},
        {"volumeMounts", storage.mounts},
        /* The file is on the node's disk, and anyone who can reach it may fill that. */
        {"terminationMessagePath", json_string("/root/termination-log")},
        {"terminationMessagePolicy", json_string("FallbackToLogsOnError")},
    });
    json_t *spec = JSON_OBJECT_OF({
        {"containers", json_pack("[o]", container)},
        {"volumes", storage.volumes},
        {"hostname", json_string(plan->hostname)},
        {"restartPolicy", json_string("Never")},
        {"terminationGracePeriodSeconds", json_integer(1)},
        {"automountServiceAccountToken", json_false()},
        {"enableServiceLinks", json_false()},
        {"dnsPolicy", json_string("None")},
        {"dnsConfig", json_pack("{s:[s]}", "nameservers", "127.0.0.1")},
        {"runtimeClassName", json_string(plan->runtime)},
        {"nodeName", json_string(plan->node)},
        {"nodeSelector", json_incref(plan->placement->node_selector)},
        {"tolerations", tolerations(plan->placement)},
        {"topologySpreadConstraints", spreading()},
        {"imagePullSecrets", pull_secrets(plan->placement)},
    });

    return json_pack("{s:s,s:s,s:o,s:o}", "apiVersion", "v1", "kind", "Pod", "metadata",
                     metadata(plan, uid), "spec", spec);
}
