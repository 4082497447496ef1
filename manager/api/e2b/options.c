/* What a new sandbox is asked to be. Whatever the lock-down rules out is refused, or else named
 * in the reply: none of it is ignored in silence. */
#include "manager/api/e2b/e2b.h"
#include "manager/session/checkpoints.h"

json_int_t e2b_cpu_count(const struct limits *limits)
{
    return (limits->millicpus + 999) / 1000;
}

bool e2b_drops_memory(const json_t *body, const char *field)
{
    return json_is_false(json_object_get(body, field));
}

bool e2b_retention_read(const json_t *body, int64_t *limit_ms, struct error *err)
{
    int64_t seconds = 0;
    bool valid = field_number(body, "pausedRetentionSeconds", 1, LONGEST_TIMEOUT_S, &seconds, err);

    *limit_ms = seconds * 1000;
    return valid;
}

static bool features_check(struct http_request *request, struct error *err)
{
    static const struct {
        const char *field, *refusal;
    } ruled_out[] = {
        {"mcp",
         "Failed to start MCP gateway: it needs root and the internet, and a Paddock sandbox "
         "has neither; leave out mcp"},
        {"iam", "a Paddock sandbox has no cloud identity; leave out iam, and have the operator add "
                "a service with its credentials to the policy"},
        {"volumeMounts", "Paddock has no volumes; mount shared data with `datasets` in a policy"},
    };
    const json_t *body = http_json(request);

    for (size_t i = 0; i < COUNT_OF(ruled_out); i++) {
        if (value_asks_for_something(json_object_get(body, ruled_out[i].field)))
            return error_set(err, ERR_UNSUPPORTED, "%s", ruled_out[i].refusal);
    }
    return true;
}

/* An SDK that ignores E2B_SANDBOX_URL would create a sandbox, and then never reach it. The code
 * interpreter does not state its version, but from 2.9 it requires e2b 2.26. */
static bool sdk_check(const struct http_request *request, const char *template, struct error *err)
{
    const char *version = http_header(request, "package_version");
    const char *agent = http_header(request, "User-Agent");
    bool runs_code =
        equal(template, "code-interpreter-v1") && equal(http_header(request, "lang"), "python");
    char *rest;

    if (!version && starts_with(agent, "e2b-") && strchr(agent, '/'))
        version = strchr(agent, '/') + 1;
    if (!version)
        return true;
    long major = strtol(version, &rest, 10), minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    return major > 2 || (major == 2 && minor >= (runs_code ? 26 : 7)) ||
           error_set(err, ERR_UNSUPPORTED,
                     "this SDK (e2b %.20s) is too old to honour E2B_SANDBOX_URL; install "
                     "e2b>=2.26.0, and e2b-code-interpreter>=2.9.0 if you use that",
                     version);
}

/* A template is a policy, or else a snapshot. One of E2B's own is the tenant's default policy. */
static void template_read(struct http_request *request, const char *name,
                          struct session_options *options)
{
    const struct api *api = api_of(request);
    struct checkpoint_info snapshot;
    struct error none;

    options->policy = options->policy_alias = name;
    if (tenants_policy_for(api->tenants, api_caller(request), name, &none))
        return;
    if (checkpoint_find(api->sessions, api_caller(request), name, &snapshot, &none)) {
        options->checkpoint = snapshot.id;
        options->policy = snapshot.policy;
    } else if (equal(name, "base") || equal(name, "code-interpreter-v1")) {
        options->policy = NULL;
    }
}

static bool size_read(struct http_request *request, struct session_options *options,
                      struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(api_of(request)->tenants, api_caller(request), options->policy, err);
    const json_t *body = http_json(request);
    int64_t cpus = 0, memory_mb = 0, timeout_s = -1;

    if (!policy)
        return error_prefix(err, "a template is a Paddock policy, or a snapshot");
    if (!field_number(body, "cpuCount", 1, e2b_cpu_count(&policy->limits), &cpus, err))
        return error_prefix(err, "in policy %s", policy->name);
    if (!field_number(body, "memoryMB", 1, INT32_MAX, &memory_mb, err) ||
        !field_number(body, "timeout", 0, LONGEST_TIMEOUT_S, &timeout_s, err))
        return false;
    options->tightening.memory = memory_mb * MIB;
    options->tightening.ttl_ms =
        timeout_s < 0 ? MIN(DEFAULT_TIMEOUT_S * INT64_C(1000), policy->limits.lifetime_ms)
                      : MAX(timeout_s * 1000, 1);
    return true;
}

bool e2b_options_read(struct http_request *request, struct session_options *options,
                      struct error *err)
{
    const json_t *body = http_json(request);
    const char *template = "base";

    if (!api_idempotency_key(request, &options->idempotency_key, err) ||
        !field_string(body, "templateID", &template, err) || !sdk_check(request, template, err) ||
        !features_check(request, err))
        return false;
    template_read(request, template, options);
    if (!size_read(request, options, err) ||
        !field_json(body, "metadata", JSON_OBJECT, &options->labels, err) ||
        !field_json(body, "envVars", JSON_OBJECT, &options->env, err) ||
        !field_boolean(body, "autoPause", &options->pause_on_expiry, err) ||
        !e2b_retention_read(body, &options->pause_limit_ms, err) ||
        !e2b_network_read(request, options, err))
        return false;
    options->issues_token = true;
    options->sleep_on_expiry =
        options->pause_on_expiry && e2b_drops_memory(body, "autoPauseMemory");
    options->wakes_on_use = json_get_flag(json_object_get(body, "autoResume"), "enabled");
    options->resume_ttl_ms = MAX(options->tightening.ttl_ms, DEFAULT_TIMEOUT_S * INT64_C(1000));
    return true;
}
