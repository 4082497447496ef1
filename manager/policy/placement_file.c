#include "manager/policy/placement_file.h"

#include "common/values.h"

static bool name_check(struct document *document, const yaml_node_t *node, const char *name,
                       const char *kind)
{
    return object_name_is_valid(name) ||
           document_fail(document, node,
                         "\"%.80s\" is not a %s's name, which has only a-z, 0-9, - and .", name,
                         kind);
}

bool field_claim(struct document *document, const struct field *field, yaml_node_t *node,
                 void *place)
{
    return field_text(document, field, node, place) &&
           name_check(document, node, *(char **)place, "claim");
}

bool field_claim_path(struct document *document, const struct field *field, yaml_node_t *node,
                      void *place)
{
    if (!field_text(document, field, node, place))
        return false;
    const char *path = *(char **)place;
    scoped_free char *closed = xasprintf("/%s/", path);
    return (*path != '/' && !strstr(closed, "/../")) ||
           document_fail(document, node,
                         "path must be a folder inside the claim, such as sales/2026, not "
                         "\"%.200s\"",
                         path);
}

bool folder_source_check(struct document *document, const yaml_node_t *node,
                         const struct folder_source *source)
{
    if (source->host && source->claim)
        return document_fail(document, node, "a folder comes from a host or a claim; keep one");
    return !source->path || source->claim ||
           document_fail(document, node, "path names a folder inside a claim; add that claim");
}

bool field_wheelhouse(struct document *document, const struct field *field, yaml_node_t *node,
                      void *place)
{
    static const struct field fields[] = {
        {.key = "claim", .read = field_claim, .offset = offsetof(struct folder_source, claim)},
        {.key = "path", .read = field_claim_path, .offset = offsetof(struct folder_source, path)},
        {0},
    };
    struct folder_source *source = xcalloc(1, sizeof *source);

    *(struct folder_source **)place = source;
    if (node->type != YAML_MAPPING_NODE)
        return field_path(document, field, node, &source->host);
    return document_read(document, node, fields, source) &&
           (source->claim ||
            document_fail(document, node, "wheelhouse must be a folder, or {claim: NAME}"));
}

static bool field_labels(struct document *document, const struct field *field, yaml_node_t *node,
                         void *place)
{
    if (node->type != YAML_MAPPING_NODE)
        return document_fail(document, node, "%s must be labels, such as {pool: sandboxes}",
                             field->key);

    json_t *labels = json_object();
    *(json_t **)place = labels;
    for (yaml_node_pair_t *pair = node->data.mapping.pairs.start;
         pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = document_node(document, pair->key);
        const yaml_node_t *value = document_node(document, pair->value);
        const char *name = document_text(document, key, "a label");
        /* A node's role is a label with no value. */
        bool is_empty = value->type == YAML_SCALAR_NODE && value->data.scalar.length == 0;
        const char *text = !name ? NULL : is_empty ? "" : document_text(document, value, name);
        if (!text)
            return false;
        if (json_object_get(labels, name))
            return document_fail(document, key, "\"%s\" is given twice; keep one", name);
        json_object_set_new(labels, name, json_string(text));
    }
    return true;
}

struct toleration {
    char *key, *test, *value, *effect;
    int64_t seconds;
};

static bool toleration_check(struct document *document, const yaml_node_t *node,
                             const struct toleration *given)
{
    static const char *const effects[] = {"NoSchedule", "PreferNoSchedule", "NoExecute"};
    bool takes_any_value = equal(given->test, "Exists");

    if (given->test && !takes_any_value && !equal(given->test, "Equal"))
        return document_fail(document, node, "operator must be Equal or Exists, not \"%.40s\"",
                             given->test);
    if (given->effect && name_index(effects, COUNT_OF(effects), given->effect, -1) < 0)
        return document_fail(document, node,
                             "effect must be NoSchedule, PreferNoSchedule or NoExecute, not "
                             "\"%.40s\"",
                             given->effect);
    if (takes_any_value ? given->value != NULL : !given->key)
        return document_fail(document, node,
                             "a toleration has a key and a value, or else operator: Exists and no "
                             "value");
    return given->seconds < 0 || equal(given->effect, "NoExecute") ||
           document_fail(document, node, "tolerationSeconds needs effect: NoExecute; add it");
}

/* Its keys are Kubernetes' own, so that one can be pasted in. NULL on failure. */
static json_t *toleration_read(struct document *document, yaml_node_t *node)
{
    static const struct field fields[] = {
        {.key = "key", .read = field_text, .offset = offsetof(struct toleration, key)},
        {.key = "operator", .read = field_text, .offset = offsetof(struct toleration, test)},
        {.key = "value", .read = field_text, .offset = offsetof(struct toleration, value)},
        {.key = "effect", .read = field_text, .offset = offsetof(struct toleration, effect)},
        {"tolerationSeconds", field_integer, offsetof(struct toleration, seconds), 0, INT32_MAX,
         NULL},
        {0},
    };
    struct toleration given = {.seconds = -1};
    json_t *toleration = NULL;

    if (document_read(document, node, fields, &given) && toleration_check(document, node, &given))
        toleration = JSON_OBJECT_OF({
            {"key", json_string(given.key)},
            {"operator", json_string(given.test)},
            {"value", json_string(given.value)},
            {"effect", json_string(given.effect)},
            {"tolerationSeconds", given.seconds < 0 ? NULL : json_integer(given.seconds)},
        });
    free(given.key);
    free(given.test);
    free(given.value);
    free(given.effect);
    return toleration;
}

static bool field_tolerations(struct document *document, const struct field *field,
                              yaml_node_t *node, void *place)
{
    if (node->type != YAML_SEQUENCE_NODE)
        return document_fail(document, node,
                             "tolerations must be a list, such as [{key: sandboxes, operator: "
                             "Exists}]");

    json_t *list = json_array();
    *(json_t **)place = list;
    for (yaml_node_item_t *item = node->data.sequence.items.start;
         item < node->data.sequence.items.top; item++) {
        json_t *toleration = toleration_read(document, document_node(document, *item));
        if (!toleration)
            return false;
        json_array_append_new(list, toleration);
    }
    return true;
}

static bool field_secrets(struct document *document, const struct field *field, yaml_node_t *node,
                          void *place)
{
    size_t index;
    json_t *name;

    if (!field_list(document, field, node, place))
        return false;
    json_array_foreach(*(json_t **)place, index, name) {
        if (!name_check(document, node, json_string_value(name), "secret"))
            return false;
    }
    return true;
}

/* clang-format off */
const struct field placement_fields[] = {
    {.key = "node_selector", .read = field_labels,      .offset = offsetof(struct placement, node_selector)},
    {.key = "tolerations",   .read = field_tolerations, .offset = offsetof(struct placement, tolerations)},
    {.key = "pull_secrets",  .read = field_secrets,     .offset = offsetof(struct placement, pull_secrets)},
    {.key = "cpu_request",   .read = field_cpus,        .offset = offsetof(struct placement, requested_millicpus)},
    {0},
};
/* clang-format on */
