#include <errno.h>
#include <sys/stat.h>

#include "cli/network_explanation.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "common/paths.h"
#include "common/units.h"
#include "manager/policy/briefing.h"
#include "manager/policy/config.h"

static struct config *config_at(const char *folder, struct error *err)
{
    scoped_free char *usual = path_policies_folder();

    if (folder || usual) {
        terminal_print(stderr, STYLE_DIM, "Reading %s\n", folder ? folder : usual);
        return config_load(folder ? folder : usual, err);
    }
    error_set(err, ERR_NOT_FOUND, "no policies were found in the usual places; name their folder");
    return NULL;
}

/* This may not be the daemon's host or its user, so one that cannot be read is only named. */
static bool secrets_check(const struct policy *policy, struct error *err)
{
    for (size_t i = 0; policy->network && i < policy->network->service_count; i++) {
        const struct service *service = &policy->network->services[i];
        if (service->headers_file && access(service->headers_file, R_OK) != 0)
            terminal_print(stderr, STYLE_DIM,
                           "Not checked: %s (%s). The daemon must be able to read it.\n",
                           service->headers_file, strerror(errno));
        else if (!service_check_headers(service, err))
            return error_prefix(err, "policy %s", policy->name);
    }
    return true;
}

static bool policy_check_file(const char *path, struct error *err)
{
    const char *file_name = path_last_name(path), *dot = strrchr(file_name, '.');
    scoped_free char *name =
        xstrndup(file_name, dot ? (size_t)(dot - file_name) : strlen(file_name));
    size_t size;
    scoped_free char *text = path_read(path, MIB, &size, err);
    struct policy *policy = text ? policy_parse(name, path, text, size, err) : NULL;
    bool is_valid = policy && secrets_check(policy, err);

    policy_release(policy);
    if (is_valid)
        terminal_print(stdout, STYLE_GOOD, "Valid: policy %s.\n", name);
    return is_valid;
}

static bool policy_check(struct invocation *call, struct error *err)
{
    scoped_free char *path = call->operand_count ? xstrdup(call->operands[0]) : NULL;
    struct stat status;

    if (path && stat(path, &status) == 0 && !S_ISDIR(status.st_mode)) {
        if (!equal(path_last_name(path), "tenants.yaml"))
            return policy_check_file(path, err);
        copy_text((char *)path_last_name(path), 2, "."); /* tenants need their policies */
    }
    struct config *config = config_at(path, err);
    if (!config)
        return false;
    for (size_t i = 0; i < config->policy_count; i++) {
        if (!secrets_check(config->policies[i], err)) {
            config_free(config);
            return false;
        }
    }
    terminal_print(stdout, STYLE_GOOD, "Valid:");
    for (size_t i = 0; i < config->policy_count; i++)
        terminal_print(stdout, STYLE_PLAIN, "%s %s", i ? "," : "", config->policies[i]->name);
    terminal_print(stdout, STYLE_PLAIN, "%s.\n",
                   config->has_tenants_file ? ", and the tenants" : "");
    config_free(config);
    return true;
}

static json_t *quota(int64_t limit)
{
    return limit ? json_integer(limit) : json_null();
}

static json_t *tenant_explain(const struct config *config, const char *name, const char *wanted,
                              struct error *err)
{
    if (!name)
        name = config->has_tenants_file ? ADMIN_TENANT : DEFAULT_TENANT;
    const struct tenant *tenant = config_tenant(config, name);

    if (!tenant) {
        scoped_text names = {0};
        for (size_t i = 0; i < config->tenant_count; i++)
            text_format(&names, "%s%s", i ? ", " : "", config->tenants[i].name);
        error_set(err, ERR_NOT_FOUND, "there is no tenant \"%s\"; choose from %s", name,
                  text_string(&names));
        return NULL;
    }
    const struct policy *policy = config_policy_for(config, tenant, wanted, err);
    if (!policy)
        return NULL;
    json_t *description = policy_describe(policy);
    network_explanation_extend(json_object_get(description, "network"), policy);
    json_object_set_new(
        description, "pool",
        json_pack("{s:I,s:I}", "warm", (json_int_t)policy->warm, "max", (json_int_t)policy->max));
    json_t *quotas = JSON_OBJECT_OF({
        {"sessions", quota(tenant->sessions)},
        {"memory_bytes", quota(tenant->memory)},
        {"storage_bytes", quota(tenant->storage)},
        {"requests_per_second", quota(tenant->requests_per_second)},
        {"cpu_ms_per_day", quota(tenant->cpu_ms_per_day)},
        {"sessions_per_user", quota(tenant->sessions_per_user)},
        {"storage_per_user_bytes", quota(tenant->storage_per_user)},
    });
    return json_pack("{s:s,s:O,s:o,s:o}", "tenant", tenant->name, "policies", tenant->policies,
                     "quotas", quotas, "policy", description);
}

/* What the table's values mean for a user's work, and for what the host stores. */
static void lasting_explain(const json_t *policy)
{
    int64_t keep_ms = json_get_integer(policy, "keep_ms", 0);

    if (keep_ms)
        terminal_print(stdout, STYLE_PLAIN,
                       "storage.keep: a named session sleeps when idle. Its files and variables "
                       "are saved on the host, encrypted, until %s after its last use.\n",
                       duration_text(keep_ms).text);
    else
        terminal_print(stdout, STYLE_PLAIN,
                       "No storage.keep: nothing is saved, so a session cannot have a name, sleep "
                       "or make checkpoints.\n");
    terminal_print(stdout, STYLE_PLAIN, "%s\n",
                   json_get_flag(json_object_get(policy, "limits"), "workspace_on_disk")
                       ? "storage.workspace is disk: its files do not count as memory. They are "
                         "not encrypted, and their limit is measured, not a quota."
                       : "storage.workspace is memory: its files count towards the memory limit.");
    terminal_print(stdout, STYLE_PLAIN, "%s\n",
                   json_get_flag(policy, "standby")
                       ? "python.standby: a cell that crashes or runs out of memory leaves the "
                         "variables as they were before it, if there was room for a copy."
                       : "No python.standby: a cell that crashes or runs out of memory loses the "
                         "variables.");
}

static bool policy_explain(struct invocation *call, struct error *err)
{
    static const struct column tenant_fields[] = {
        {"Tenant", "tenant", CELL_TEXT},
        {"May use", "policies", CELL_TEXT},
        {"Live sessions", "quotas.sessions", CELL_NUMBER},
        {"Memory in all", "quotas.memory_bytes", CELL_SIZE},
        {"Saves in all", "quotas.storage_bytes", CELL_SIZE},
        {"Requests/second", "quotas.requests_per_second", CELL_NUMBER},
        {"CPU time a day", "quotas.cpu_ms_per_day", CELL_DURATION},
        {"Sessions a user", "quotas.sessions_per_user", CELL_NUMBER},
        {"Saves a user", "quotas.storage_per_user_bytes", CELL_SIZE},
        {0},
    };
    static const struct column policy_fields[] = {
        {"Policy", "name", CELL_TEXT},
        {"Image", "image", CELL_TEXT},
        {"Runtime", "runtime", CELL_TEXT},
        {"Pool", "pool", CELL_TEXT},
        {"Preloads", "preload", CELL_TEXT},
        {"Wheelhouse", "wheelhouse", CELL_TEXT},
        {"Standby", "standby", CELL_TEXT},
        {"Keeps saves", "keep_ms", CELL_DURATION},
        LIMIT_COLUMNS,
        {0},
    };
    struct config *config = config_at(option_text(call, "policies"), err);

    if (!config)
        return false;
    scoped_json *explanation = tenant_explain(config, option_text(call, "tenant"),
                                              call->operand_count ? call->operands[0] : NULL, err);
    config_free(config);
    if (explanation && option_flag(call, "json")) {
        terminal_json(explanation);
    } else if (explanation) {
        table_print_record(explanation, tenant_fields);
        putchar('\n');
        table_print_record(json_object_get(explanation, "policy"), policy_fields);
        putchar('\n');
        network_explanation_print(
            json_object_get(json_object_get(explanation, "policy"), "network"));
        lasting_explain(json_object_get(explanation, "policy"));
    }
    return explanation != NULL;
}

static bool policy_list(struct invocation *call, struct error *err)
{
    static const struct column columns[] = {{"POLICY", "name", CELL_TEXT},
                                            {"MEMORY", "limits.memory_bytes", CELL_SIZE},
                                            {"CPUS", "limits.cpus", CELL_NUMBER},
                                            {"WORKSPACE", "limits.workspace_bytes", CELL_SIZE},
                                            {"CELL TIME", "limits.execution_ms", CELL_DURATION},
                                            {"KEEPS", "keep_ms", CELL_DURATION},
                                            {"IMAGE", "image", CELL_TEXT},
                                            {0}};
    scoped_json *reply = client_get(call->client, "/api/v1/policies", err);

    if (!reply)
        return false;
    table_print_reply(call, reply, "policies", columns, "Your tenant has no policies.");
    if (!option_flag(call, "json"))
        terminal_print(stdout, STYLE_DIM, "\nYour default is %s.\n",
                       json_get_text(reply, "default", ""));
    return true;
}

static bool policy_reload(struct invocation *call, struct error *err)
{
    scoped_json *reply = client_post(call->client, "/api/v1/admin/reload", NULL, err);

    if (reply && option_flag(call, "json"))
        terminal_json(reply);
    else if (reply)
        terminal_print(stdout, STYLE_PLAIN, "Reloaded. Policies: %lld. Tenants: %lld.\n",
                       (long long)json_get_integer(reply, "policies", 0),
                       (long long)json_get_integer(reply, "tenants", 0));
    return reply != NULL;
}

const struct command policy_list_command = {
    .name = "policy list",
    .summary = "List the policies that your key may use",
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = policy_list,
};

const struct command policy_check_command = {
    .name = "policy check",
    .operands = "[DIR | FILE]",
    .summary = "Validate policies and tenants, with no daemon",
    .details = "The default is the folder that paddockd would read.",
    .example = "agentctl policy check /etc/paddock/policies && agentctl policy reload",
    .most_operands = 1,
    .run = policy_check,
};

const struct command policy_explain_command = {
    .name = "policy explain",
    .operands = "[POLICY]",
    .summary = "Show what a tenant would get, with no daemon",
    .details =
        "Without POLICY, it shows the tenant's default. A quota that is not shown is unlimited.",
    .example = "agentctl policy explain --tenant finance compute",
    .most_operands = 1,
    .options = {{"tenant", "NAME", "The tenant (default: the admin key's)", OPTION_TEXT, 0},
                {"policies", "DIR", "The folder (default: the one that paddockd would read)",
                 OPTION_TEXT, 0},
                JSON_OPTION},
    .run = policy_explain,
};

const struct command policy_reload_command = {
    .name = "policy reload",
    .summary = "Make the daemon read its policies and tenants again (admin)",
    .details = "A bad file changes nothing, and live sessions go on.",
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = policy_reload,
};
