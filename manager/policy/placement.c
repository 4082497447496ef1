#include "manager/policy/placement.h"

struct placement placement_copy(const struct placement *placement)
{
    return (struct placement){json_incref(placement->node_selector),
                              json_incref(placement->tolerations),
                              json_incref(placement->pull_secrets), placement->requested_millicpus};
}

static bool same_json(const json_t *a, const json_t *b)
{
    return a == b || json_equal(a, b);
}

bool placement_equal(const struct placement *a, const struct placement *b)
{
    return same_json(a->node_selector, b->node_selector) &&
           same_json(a->tolerations, b->tolerations) &&
           same_json(a->pull_secrets, b->pull_secrets) &&
           a->requested_millicpus == b->requested_millicpus;
}

void placement_clear(struct placement *placement)
{
    json_decref(placement->node_selector);
    json_decref(placement->tolerations);
    json_decref(placement->pull_secrets);
}

struct folder_source folder_source_copy(const struct folder_source *source)
{
    return (struct folder_source){xstrdup_or_null(source->host), xstrdup_or_null(source->claim),
                                  xstrdup_or_null(source->path)};
}

bool folder_source_equal(const struct folder_source *a, const struct folder_source *b)
{
    return a == b || (a && b && same_text(a->host, b->host) && same_text(a->claim, b->claim) &&
                      same_text(a->path, b->path));
}

void folder_source_clear(struct folder_source *source)
{
    free(source->host);
    free(source->claim);
    free(source->path);
}

bool object_name_is_valid(const char *name)
{
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.");

    return length > 0 && length <= 253 && !name[length] && !strchr("-.", name[0]) &&
           !strchr("-.", name[length - 1]);
}
