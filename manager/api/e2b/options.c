/* What a new sandbox is asked to be. Whatever the lock-down rules out is refused, or else named
 * in the reply: none of it is ignored in silence. */
#include "manager/api/e2b/e2b.h"

#define NO_NETWORK "a Paddock sandbox has no network, so it reaches no host and exposes no port"

json_int_t e2b_cpu_count(const struct limits *limits)
{
    return (limits->millicpus + 999) / 1000;
}

/* False for what a client sends when it means nothing: null, false, or something empty. */
static bool asks_for(const json_t *value)
{
    return json_is_true(value) || json_is_number(value) || json_string_length(value) > 0 ||
           json_array_size(value) > 0 || json_object_size(value) > 0;
}

bool e2b_network_check(json_t *network, struct error *err)
{
    const char *name;
    const json_t *value;

    json_object_foreach(network, name, value) {
        if (asks_for(value) && !equal(name, "denyOut"))
            return error_set(err, ERR_UNSUPPORTED, NO_NETWORK "; leave out %.40s", name);
    }
    return true;
}

bool e2b_memory_is_kept(const json_t *body, const char *field, struct error *err)
{
    return !json_is_false(json_object_get(body, field)) ||
           error_set(err, ERR_UNSUPPORTED,
                     "a paused Paddock sandbox always keeps its memory, and is never rebooted; "
                     "leave that option out");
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
        {"iam", NO_NETWORK ", and has no use for a cloud identity; leave out iam"},
        {"volumeMounts", "Paddock has no volumes; mount shared data with `datasets` in a policy"},
    };
    const json_t *body = http_json(request);
    json_t *network = NULL;

    if (json_get_flag(body, "allow_internet_access")) {
        if (starts_with(http_path(request), "/v2/"))
            return error_set(err, ERR_UNSUPPORTED, NO_NETWORK "; leave out allow_internet_access");
        /* SDKs before 2.51, which use the older route, send it whether or not their user asked. */
        http_note_ignored(request, "allow_internet_access");
    }
    for (size_t i = 0; i < COUNT_OF(ruled_out); i++) {
        if (asks_for(json_object_get(body, ruled_out[i].field)))
            return error_set(err, ERR_UNSUPPORTED, "%s", ruled_out[i].refusal);
    }
    return field_json(body, "network", JSON_OBJECT, &network, err) &&
           e2b_network_check(network, err) && e2b_memory_is_kept(body, "autoPauseMemory", err);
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

/* NULL, for the tenant's default, if it is one of E2B's own and no policy has its name. */
static const char *template_policy(struct http_request *request, const char *name)
{
    struct error none;
    bool is_stock = equal(name, "base") || equal(name, "code-interpreter-v1");

    return is_stock &&
                   !tenants_policy_for(api_of(request)->tenants, api_caller(request), name, &none)
               ? NULL
               : name;
}

static bool size_read(struct http_request *request, struct session_options *options,
                      struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(api_of(request)->tenants, api_caller(request), options->policy, err);
    const json_t *body = http_json(request);
    int64_t cpus = 0, memory_mb = 0, timeout_s = -1;

    if (!policy)
        return error_prefix(err, "a template is a Paddock policy");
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
    options->policy = template_policy(request, template);
    options->policy_alias = template;
    if (!size_read(request, options, err) ||
        !field_json(body, "metadata", JSON_OBJECT, &options->labels, err) ||
        !field_json(body, "envVars", JSON_OBJECT, &options->env, err) ||
        !field_boolean(body, "autoPause", &options->pause_on_expiry, err) ||
        !e2b_retention_read(body, &options->pause_limit_ms, err))
        return false;
    options->issues_token = true;
    options->wakes_on_use = json_get_flag(json_object_get(body, "autoResume"), "enabled");
    options->resume_ttl_ms = MAX(options->tightening.ttl_ms, DEFAULT_TIMEOUT_S * INT64_C(1000));
    return true;
}
