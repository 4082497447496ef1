#include "manager/policy/policy.h"

#include <ctype.h>
#include <math.h>

#include "common/values.h"

struct policy *policy_retain(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_release(struct policy *policy)
{
    if (!policy || --policy->references > 0)
        return;
    free(policy->name);
    free(policy->image);
    free(policy->runtime);
    placement_clear(&policy->placement);
    if (policy->wheelhouse)
        folder_source_clear(policy->wheelhouse);
    free(policy->wheelhouse);
    free(policy->index);
    network_release(policy->network);
    json_decref(policy->preload);
    json_decref(policy->allowed_imports);
    for (size_t i = 0; i < policy->datasets.count; i++) {
        folder_source_clear(&policy->datasets.items[i].source);
        free(policy->datasets.items[i].at);
    }
    free(policy->datasets.items);
    free(policy);
}

static struct datasets datasets_copy(struct datasets datasets)
{
    struct dataset *items = xcalloc(datasets.count, sizeof *items);

    for (size_t i = 0; i < datasets.count; i++)
        items[i] = (struct dataset){folder_source_copy(&datasets.items[i].source),
                                    xstrdup(datasets.items[i].at)};
    return (struct datasets){items, datasets.count};
}

struct policy *policy_copy(const struct policy *policy)
{
    struct policy *copy = xcalloc(1, sizeof *copy);

    *copy = *policy;
    copy->references = 1;
    copy->name = xstrdup(policy->name);
    copy->image = xstrdup(policy->image);
    copy->runtime = xstrdup_or_null(policy->runtime);
    copy->placement = placement_copy(&policy->placement);
    if (policy->wheelhouse) {
        copy->wheelhouse = xcalloc(1, sizeof *copy->wheelhouse);
        *copy->wheelhouse = folder_source_copy(policy->wheelhouse);
    }
    copy->index = xstrdup_or_null(policy->index);
    network_retain(policy->network);
    copy->preload = json_copy(policy->preload);
    copy->allowed_imports = json_copy(policy->allowed_imports);
    copy->datasets = datasets_copy(policy->datasets);
    return copy;
}

static bool same_datasets(struct datasets a, struct datasets b)
{
    if (a.count != b.count)
        return false;
    for (size_t i = 0; i < a.count; i++) {
        if (!folder_source_equal(&a.items[i].source, &b.items[i].source) ||
            !equal(a.items[i].at, b.items[i].at))
            return false;
    }
    return true;
}

bool policy_same_container(const struct policy *a, const struct policy *b)
{
    return equal(a->image, b->image) && same_text(a->runtime, b->runtime) &&
           placement_equal(&a->placement, &b->placement) && !a->network == !b->network &&
           folder_source_equal(a->wheelhouse, b->wheelhouse) && a->snapshot == b->snapshot &&
           a->limits.memory == b->limits.memory && a->limits.workspace == b->limits.workspace &&
           a->limits.workspace_on_disk == b->limits.workspace_on_disk &&
           a->limits.millicpus == b->limits.millicpus && a->limits.pids == b->limits.pids &&
           json_equal(a->preload, b->preload) && same_datasets(a->datasets, b->datasets);
}

bool policy_needs_cluster(const struct policy *policy)
{
    for (size_t i = 0; i < policy->datasets.count; i++) {
        if (policy->datasets.items[i].source.claim)
            return true;
    }
    return (policy->wheelhouse && policy->wheelhouse->claim) ||
           !placement_equal(&policy->placement, &(struct placement){0});
}

static const struct {
    const char *key;
    size_t offset;
} limit_keys[] = {
    {"memory_bytes", offsetof(struct limits, memory)},
    {"pids", offsetof(struct limits, pids)},
    {"workspace_bytes", offsetof(struct limits, workspace)},
    {"output_bytes", offsetof(struct limits, output)},
    {"results_bytes", offsetof(struct limits, results)},
    {"execution_ms", offsetof(struct limits, execution_ms)},
    {"idle_ms", offsetof(struct limits, idle_ms)},
    {"lifetime_ms", offsetof(struct limits, lifetime_ms)},
};

json_t *limits_describe(const struct limits *limits)
{
    json_t *description =
        json_pack("{s:o}", "cpus",
                  limits->millicpus % 1000 ? json_real((double)limits->millicpus / 1000)
                                           : json_integer(limits->millicpus / 1000));

    for (size_t i = 0; i < COUNT_OF(limit_keys); i++) {
        const int64_t *value = (const void *)((const char *)limits + limit_keys[i].offset);
        json_object_set_new(description, limit_keys[i].key, json_integer(*value));
    }
    json_object_set_new(description, "workspace_on_disk", json_boolean(limits->workspace_on_disk));
    return description;
}

struct limits limits_from_description(const json_t *description)
{
    struct limits limits = {
        .millicpus = llround(json_number_value(json_object_get(description, "cpus")) * 1000),
        .workspace_on_disk = json_get_flag(description, "workspace_on_disk")};

    for (size_t i = 0; i < COUNT_OF(limit_keys); i++) {
        int64_t *value = (void *)((char *)&limits + limit_keys[i].offset);
        *value = json_get_integer(description, limit_keys[i].key, 0);
    }
    return limits;
}

json_t *policy_dataset_paths(const struct policy *policy)
{
    json_t *paths = json_array();

    for (size_t i = 0; i < policy->datasets.count; i++)
        json_array_append_new(paths, json_string(policy->datasets.items[i].at));
    return paths;
}

bool name_is_valid(const char *name)
{
    size_t length = 0;

    while (isalnum((unsigned char)name[length]) ||
           (length > 0 && name[length] && strchr("-_.", name[length])))
        length++;
    return length > 0 && length < 64 && !name[length];
}

bool module_name_is_valid(const char *name)
{
    bool at_start = true;

    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (at_start ? !isalpha(*at) && *at != '_' : !isalnum(*at) && !strchr("_.", *at))
            return false;
        at_start = *at == '.';
    }
    return !at_start && strlen(name) <= 128;
}

char *module_list_text(const json_t *modules)
{
    char *text = xstrdup("");

    for (size_t i = 0; i < json_array_size(modules); i++) {
        scoped_free char *earlier = text;
        text = xasprintf("%s%s%s", earlier, i ? "," : "",
                         json_string_value(json_array_get(modules, i)));
    }
    return text;
}
