/* The keys of a policy file, their defaults and the checks between them. */
#include "common/units.h"
#include "common/wire/folders.h"
#include "manager/policy/network_file.h"
#include "manager/policy/placement_file.h"

#define HOUR_MS INT64_C(3600000)
#define AT(member) offsetof(struct policy, member)

/* The image goes into the engine's URLs, so it is held to a reference's own characters. */
static bool field_image(struct document *document, const struct field *field, yaml_node_t *node,
                        void *place)
{
    if (!field_text(document, field, node, place))
        return false;
    const char *image = *(char **)place;
    size_t plain = strspn(image, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                 "0123456789._-/:@");
    return (!image[plain] && plain < 256 && !strstr(image, "..") && !strchr("./", image[0])) ||
           document_fail(document, node,
                         "\"%.80s\" is not an image name; write one like paddock/python:3.13",
                         image);
}

static bool field_modules(struct document *document, const struct field *field, yaml_node_t *node,
                          void *place)
{
    size_t index;
    json_t *name;

    if (!field_list(document, field, node, place))
        return false;
    json_array_foreach(*(json_t **)place, index, name) {
        if (!module_name_is_valid(json_string_value(name)))
            return document_fail(document, node,
                                 "\"%.80s\" is not a module name; write what follows `import`, "
                                 "such as sklearn or matplotlib.pyplot",
                                 json_string_value(name));
    }
    return true;
}

static bool field_audit_code(struct document *document, const struct field *field,
                             yaml_node_t *node, void *place)
{
    const char *text = document_text(document, node, field->key);

    *(bool *)place = equal(text, "full");
    return text &&
           (equal(text, "full") || equal(text, "hash") ||
            document_fail(document, node, "code must be hash or full, not \"%.40s\"", text));
}

static bool field_workspace(struct document *document, const struct field *field, yaml_node_t *node,
                            void *place)
{
    const char *text = document_text(document, node, field->key);
    int64_t size;

    *(bool *)place = equal(text, "disk");
    return text &&
           (equal(text, "disk") || equal(text, "memory") ||
            document_fail(document, node, "workspace must be memory or disk, not \"%.40s\"%s", text,
                          size_parse(text, &size) ? "; its size goes under \"limits\"" : ""));
}

/* Checks the last of them, by itself and against the others. */
static bool dataset_check(struct document *document, yaml_node_t *node,
                          const struct datasets *datasets)
{
    const struct dataset *dataset = &datasets->items[datasets->count - 1];

    if (!folder_source_check(document, node, &dataset->source))
        return false;
    if (!(dataset->source.host || dataset->source.claim) || !dataset->at)
        return document_fail(document, node,
                             "a dataset needs both host and at, as in {host: /srv/sales, at: "
                             "/home/user/datasets/sales}; in a cluster, claim takes host's place");
    /* Anywhere else, a mount could hide the guest or the interpreter. */
    if (!starts_with(dataset->at, "/home/user/") && !starts_with(dataset->at, "/mnt/") &&
        !path_within(dataset->at, "/data") && !conventional_folder_of(dataset->at))
        return document_fail(
            document, node,
            "at must be under /home/user, /workspace, /mnt or /data, not \"%.200s\"", dataset->at);
    for (size_t i = 0; i < datasets->count - 1; i++) {
        if (equal(dataset->at, datasets->items[i].at))
            return document_fail(document, node, "two datasets are at %.200s; move one",
                                 dataset->at);
    }
    return true;
}

static bool field_datasets(struct document *document, const struct field *field, yaml_node_t *node,
                           void *place)
{
    static const struct field fields[] = {
        {.key = "host", .read = field_path, .offset = offsetof(struct dataset, source.host)},
        {.key = "claim", .read = field_claim, .offset = offsetof(struct dataset, source.claim)},
        {.key = "path", .read = field_claim_path, .offset = offsetof(struct dataset, source.path)},
        {.key = "at", .read = field_path, .offset = offsetof(struct dataset, at)},
        {0},
    };

    if (node->type != YAML_SEQUENCE_NODE)
        return document_fail(document, node, "datasets must be a list of {host: ..., at: ...}");

    struct datasets *datasets = place;
    const yaml_node_item_t *items = node->data.sequence.items.start;
    size_t count = (size_t)(node->data.sequence.items.top - items);

    datasets->items = xcalloc(count, sizeof *datasets->items);
    for (size_t i = 0; i < count; i++) {
        yaml_node_t *entry = document_node(document, items[i]);
        datasets->count++; /* now, so that the policy frees one that is half read */
        if (!document_read(document, entry, fields, &datasets->items[i]) ||
            !dataset_check(document, entry, datasets))
            return false;
    }
    return true;
}

/* clang-format off */
static const struct field pool_fields[] = {
    {"warm",      field_integer,  AT(warm),                0,            10000,          NULL},
    {"max",       field_integer,  AT(max),                 1,            100000,         NULL},
    {"wait",      field_duration, AT(wait_ms),             0,            HOUR_MS,        NULL},
    {"max_wait",  field_duration, AT(max_wait_ms),         0,            HOUR_MS,        NULL},
    {0},
};
static const struct field limit_fields[] = {
    {"memory",    field_size,     AT(limits.memory),       LEAST_MEMORY, 4096 * GIB,     NULL},
    {"cpus",      field_cpus,     AT(limits.millicpus),    0,            0,              NULL},
    {"pids",      field_integer,  AT(limits.pids),         16,           65536,          NULL},
    {"workspace", field_size,     AT(limits.workspace),    MIB,          4096 * GIB,     NULL},
    {"output",    field_size,     AT(limits.output),       256,          64 * MIB,       NULL},
    {"results",   field_size,     AT(limits.results),      KIB,          256 * MIB,      NULL},
    {"execution", field_duration, AT(limits.execution_ms), 100,          168 * HOUR_MS,  NULL},
    {"idle",      field_duration, AT(limits.idle_ms),      1000,         8760 * HOUR_MS, NULL},
    {"lifetime",  field_duration, AT(limits.lifetime_ms),  1000,         8760 * HOUR_MS, NULL},
    {0},
};
static const struct field python_fields[] = {
    {.key = "preload",         .read = field_modules,    .offset = AT(preload)},
    {.key = "allowed_imports", .read = field_modules,    .offset = AT(allowed_imports)},
    {.key = "wheelhouse",      .read = field_wheelhouse, .offset = AT(wheelhouse)},
    {.key = "index",           .read = field_url,        .offset = AT(index)},
    {.key = "snapshot",        .read = field_flag,       .offset = AT(snapshot)},
    {.key = "standby",         .read = field_flag,       .offset = AT(standby)},
    {0},
};
static const struct field storage_fields[] = {
    {"keep",      field_duration, AT(keep_ms),             1000,         87600 * HOUR_MS, NULL},
    {.key = "workspace",       .read = field_workspace,  .offset = AT(limits.workspace_on_disk)},
    {0},
};
static const struct field audit_fields[] = {
    {.key = "code",            .read = field_audit_code, .offset = AT(audit_code)},
    {0},
};
static const struct field policy_fields[] = {
    {.key = "image",           .read = field_image,      .offset = AT(image)},
    {.key = "version",         .read = field_version},
    {.key = "runtime",         .read = field_text,       .offset = AT(runtime)},
    {.key = "pool",            .read = field_section,    .fields = pool_fields},
    {.key = "limits",          .read = field_section,    .fields = limit_fields},
    {.key = "python",          .read = field_section,    .fields = python_fields},
    {.key = "storage",         .read = field_section,    .fields = storage_fields},
    {.key = "network",         .read = field_network,    .offset = AT(network),
     .fields = network_fields},
    {.key = "datasets",        .read = field_datasets,   .offset = AT(datasets)},
    {.key = "kubernetes",      .read = field_section,    .offset = AT(placement),
     .fields = placement_fields},
    {.key = "audit",           .read = field_section,    .fields = audit_fields},
    {0},
};
/* clang-format on */

/* Fills in the defaults that depend on other keys, and checks the keys against each other. */
static bool policy_complete(struct policy *policy, struct document *document)
{
    yaml_node_t *root = document_root(document);
    yaml_node_t *pool = document_find(document, root, "pool", root);
    yaml_node_t *limits = document_find(document, root, "limits", root);
    int64_t most_workspace = policy->limits.memory - (LEAST_MEMORY - 4 * MIB);

    if (!policy->preload)
        policy->preload = json_array();
    if (policy->max < 0)
        policy->max = MAX(64, policy->warm);
    if (policy->warm < 0)
        policy->warm = MIN(2, policy->max);
    if (policy->max_wait_ms < 0)
        policy->max_wait_ms = MAX(HOUR_MS / 60, policy->wait_ms);
    if (policy->limits.workspace == 0)
        policy->limits.workspace = policy->limits.workspace_on_disk
                                       ? 10 * GIB
                                       : MIN(policy->limits.memory / 2, most_workspace);

    if (!policy->image)
        return document_fail(document, root,
                             "image is missing; add \"image: paddock/python:3.13\"");
    if (policy->warm > policy->max)
        return document_fail(document, document_find(document, pool, "warm", pool),
                             "warm (%lld) is more than max (%lld); lower warm or raise max",
                             (long long)policy->warm, (long long)policy->max);
    if (policy->placement.requested_millicpus > policy->limits.millicpus)
        return document_fail(document, document_find(document, root, "kubernetes", root),
                             "cpu_request is more than limits.cpus; lower it, or raise that");
    if (policy->wait_ms > policy->max_wait_ms)
        return document_fail(document, document_find(document, pool, "max_wait", pool),
                             "max_wait (%s) is less than wait (%s); raise max_wait or lower wait",
                             duration_text(policy->max_wait_ms).text,
                             duration_text(policy->wait_ms).text);
    if (!policy->limits.workspace_on_disk && policy->limits.workspace > most_workspace)
        return document_fail(document, document_find(document, limits, "workspace", limits),
                             "files count as memory, so a workspace of %s does not fit in %s; "
                             "raise memory, lower workspace to %lldMiB or less, or add "
                             "\"storage: {workspace: disk}\"",
                             size_text(policy->limits.workspace).text,
                             size_text(policy->limits.memory).text,
                             (long long)(most_workspace / MIB));
    return policy_check_index(policy, document);
}

struct policy *policy_parse(const char *name, const char *source, const char *text, size_t size,
                            struct error *err)
{
    struct document document;

    if (!document_open(&document, source, text, size, err))
        return NULL;
    struct policy *policy = xcalloc(1, sizeof *policy);
    *policy = (struct policy){.references = 1,
                              .name = xstrdup(name),
                              .warm = -1,
                              .max = -1,
                              .wait_ms = 10000,
                              .max_wait_ms = -1,
                              .snapshot = true,
                              .limits = {.memory = 2 * GIB,
                                         .output = MIB,
                                         .results = 16 * MIB,
                                         .millicpus = 1000,
                                         .pids = 256,
                                         .execution_ms = HOUR_MS / 12,
                                         .idle_ms = HOUR_MS * 2 / 3,
                                         .lifetime_ms = 24 * HOUR_MS}};
    if (!document_read(&document, document_root(&document), policy_fields, policy) ||
        !policy_complete(policy, &document)) {
        policy_release(policy);
        policy = NULL;
    }
    document_close(&document);
    return policy;
}
