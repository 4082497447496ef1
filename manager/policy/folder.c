/* Reads a policies folder into a config. */
#include <dirent.h>
#include <errno.h>

#include "common/paths.h"
#include "manager/policy/config.h"
#include "manager/policy/document.h"

static int is_yaml_file(const struct dirent *entry)
{
    const char *name = entry->d_name;

    return name[0] != '.' && (ends_with(name, ".yaml") || ends_with(name, ".yml"));
}

static bool is_tenants_file(const char *name)
{
    return strcmp(name, "tenants.yaml") == 0 || strcmp(name, "tenants.yml") == 0;
}

static bool file_load(struct config *config, const char *folder, const char *file,
                      struct error *err)
{
    scoped_free char *path = xasprintf("%s/%s", folder, file);
    scoped_free char *name = xstrndup(file, (size_t)(strrchr(file, '.') - file));
    size_t size;
    scoped_free char *text = path_read(path, LARGEST_DOCUMENT, &size, err);

    if (!text)
        return false;
    if (is_tenants_file(file))
        return config_parse_tenants(config, path, text, size, err);
    if (!name_is_valid(name))
        return error_set(err, ERR_INVALID,
                         "%s: a policy is named by its file; rename it with up to 63 letters, "
                         "digits, '-', '_' and '.'",
                         path);
    if (config_policy(config, name))
        return error_set(err, ERR_INVALID, "%s: another file defines policy %s; keep one", path,
                         name);

    struct policy *policy = policy_parse(name, path, text, size, err);
    if (policy)
        config->policies[config->policy_count++] = policy;
    return policy != NULL;
}

/* Its default is `analysis`, or else the first policy by name. */
static void admin_tenant_add(struct config *config)
{
    json_t *policies = json_array();

    for (size_t i = 0; i < config->policy_count; i++) {
        const char *name = config->policies[i]->name;
        json_array_insert_new(policies, equal(name, "analysis") ? 0 : i, json_string(name));
    }
    const char *tenant = config->has_tenants_file ? ADMIN_TENANT : DEFAULT_TENANT;
    config_add_tenant(config, tenant)->policies = policies;
}

struct config *config_load(const char *folder, struct error *err)
{
    scoped_free struct dirent **files = NULL;
    int count = scandir(folder, &files, is_yaml_file, alphasort);
    bool loaded = true;

    if (count < 0) {
        error_set(err, ERR_INVALID,
                  "cannot read the policies folder %s: %s; name a folder of policy files", folder,
                  strerror(errno));
        return NULL;
    }
    struct config *config = xcalloc(1, sizeof *config);
    config->policies = xcalloc((size_t)count, sizeof *config->policies);
    for (int i = 0; i < count; i++) {
        if (loaded && !is_tenants_file(files[i]->d_name))
            loaded = file_load(config, folder, files[i]->d_name, err);
    }
    if (loaded && config->policy_count == 0)
        loaded = error_set(err, ERR_INVALID,
                           "%s has no policy; add analysis.yaml with the line \"image: "
                           "paddock/python:3.13\"",
                           folder);
    for (int i = 0; i < count; i++) {
        if (loaded && is_tenants_file(files[i]->d_name))
            loaded = file_load(config, folder, files[i]->d_name, err);
        free(files[i]);
    }
    if (!loaded) {
        err->kind = ERR_INVALID;
        config_free(config);
        return NULL;
    }
    admin_tenant_add(config);
    return config;
}
