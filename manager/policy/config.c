#include "manager/policy/config.h"

void config_free(struct config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->policy_count; i++)
        policy_release(config->policies[i]);
    for (size_t i = 0; i < config->tenant_count; i++) {
        free(config->tenants[i].name);
        json_decref(config->tenants[i].policies);
    }
    free(config->policies);
    free(config->tenants);
    free(config);
}

struct policy *config_policy(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->policy_count; i++) {
        if (equal(config->policies[i]->name, name))
            return config->policies[i];
    }
    return NULL;
}

const struct tenant *config_tenant(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->tenant_count; i++) {
        if (equal(config->tenants[i].name, name))
            return &config->tenants[i];
    }
    return NULL;
}

struct tenant *config_add_tenant(struct config *config, const char *name)
{
    size_t index = config->tenant_count++;

    config->tenants = xrealloc(config->tenants, config->tenant_count * sizeof *config->tenants);
    config->tenants[index] = (struct tenant){.name = xstrdup(name)};
    return &config->tenants[index];
}

struct policy *config_policy_for(const struct config *config, const struct tenant *tenant,
                                 const char *name, struct error *err)
{
    if (!name)
        name = json_string_value(json_array_get(tenant->policies, 0));
    if (json_list_has(tenant->policies, name))
        return config_policy(config, name);

    /* The same words whether or not it exists: another tenant's policy names are its own. */
    scoped_free char *choices = json_dumps(tenant->policies, 0);
    error_set(err, ERR_INVALID, "tenant %s has no policy \"%.80s\"; choose among %s", tenant->name,
              name, choices);
    return NULL;
}
