/* The keys of tenants.yaml. */
#include "common/spelling.h"
#include "manager/policy/config.h"
#include "manager/policy/document.h"

#define AT(member) offsetof(struct tenant, member)

/* clang-format off */
static const struct field limit_fields[] = {
    {"sessions",            field_integer,  AT(sessions),            1,            1000000,       NULL},
    {"memory",              field_size,     AT(memory),              LEAST_MEMORY, 65536 * GIB,   NULL},
    {"storage",             field_size,     AT(storage),             MIB,          65536 * GIB,   NULL},
    {"requests_per_second", field_integer,  AT(requests_per_second), 1,            1000000,       NULL},
    {"cpu_per_day",         field_duration, AT(cpu_ms_per_day),      1000,         864000000000, NULL},
    {"sessions_per_user",   field_integer,  AT(sessions_per_user),   1,            1000000,       NULL},
    {"storage_per_user",    field_size,     AT(storage_per_user),    MIB,          65536 * GIB,   NULL},
    {0},
};
static const struct field tenant_fields[] = {
    {.key = "policies", .read = field_list,    .offset = AT(policies)},
    {.key = "limits",   .read = field_section, .fields = limit_fields},
    {0},
};
/* clang-format on */

static bool policies_check(const struct config *config, struct document *document,
                           yaml_node_t *node, const struct tenant *tenant)
{
    scoped_free const char **names = xcalloc(config->policy_count + 1, sizeof *names);
    size_t index;
    json_t *name;

    node = document_find(document, node, "policies", node);
    for (size_t i = 0; i < config->policy_count; i++)
        names[i] = config->policies[i]->name;
    if (json_array_size(tenant->policies) == 0)
        return document_fail(document, node, "tenant %s has no policies; add \"policies: [%s]\"",
                             tenant->name, names[0]);
    json_array_foreach(tenant->policies, index, name) {
        const char *wanted = json_string_value(name);
        if (!config_policy(config, wanted))
            return document_fail(document, node, "there is no policy \"%.80s\"; %s", wanted,
                                 spelling_advice(wanted, names).text);
    }
    return true;
}

static bool tenant_read(struct config *config, struct document *document,
                        const yaml_node_pair_t *pair)
{
    yaml_node_t *key = document_node(document, pair->key);
    yaml_node_t *value = document_node(document, pair->value);
    const char *name = document_text(document, key, "a tenant's name");

    if (!name)
        return false;
    if (equal(name, "version"))
        return field_version(document, NULL, value, NULL);
    if (!name_is_valid(name) || equal(name, ADMIN_TENANT))
        return document_fail(document, key,
                             "\"%.80s\" cannot name a tenant; use up to 63 letters, digits, '-', "
                             "'_' and '.', and not \"" ADMIN_TENANT "\"",
                             name);
    if (config_tenant(config, name))
        return document_fail(document, key, "tenant %s is given twice; keep one", name);

    struct tenant *tenant = config_add_tenant(config, name);
    return document_read(document, value, tenant_fields, tenant) &&
           policies_check(config, document, value, tenant);
}

bool config_parse_tenants(struct config *config, const char *source, const char *text, size_t size,
                          struct error *err)
{
    struct document document;

    if (!document_open(&document, source, text, size, err))
        return false;
    const yaml_node_t *root = document_root(&document);
    bool valid = root->type == YAML_MAPPING_NODE;
    if (!valid)
        document_fail(&document, root,
                      "expected tenants by name, such as \"finance: {policies: [analysis]}\"");
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         valid && pair < root->data.mapping.pairs.top; pair++)
        valid = tenant_read(config, &document, pair);
    document_close(&document);
    config->has_tenants_file = true;
    return valid;
}
