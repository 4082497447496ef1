#include "manager/policy/tighten.h"

#include "common/units.h"

bool limits_permit_timeout(const struct limits *limits, int64_t timeout_ms, struct error *err)
{
    return timeout_ms <= limits->execution_ms ||
           error_set(err, ERR_INVALID,
                     "a timeout of %lld ms is more than the policy's limit of %lld ms (%s); ask "
                     "for less, or use a policy with a larger limits.execution",
                     (long long)timeout_ms, (long long)limits->execution_ms,
                     duration_text(limits->execution_ms).text);
}

/* Allowing a package allows its submodules. */
static bool import_is_allowed(const json_t *allowed, const char *module)
{
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const char *name = json_string_value(json_array_get(allowed, i));
        if (starts_with(module, name) && (!module[strlen(name)] || module[strlen(name)] == '.'))
            return true;
    }
    return false;
}

static bool imports_permitted(const struct policy *policy, const json_t *wanted, struct error *err)
{
    for (size_t i = 0; i < json_array_size(wanted); i++) {
        const char *module = json_string_value(json_array_get(wanted, i));
        if (!module || !module_name_is_valid(module))
            return error_set(err, ERR_INVALID,
                             "allowed_imports must hold module names, such as \"math\"; item %zu "
                             "is not one",
                             i + 1);
        if (policy->allowed_imports && !import_is_allowed(policy->allowed_imports, module)) {
            scoped_free char *allowed = json_dumps(policy->allowed_imports, 0);
            return error_set(err, ERR_INVALID,
                             "policy %s does not allow importing %s; choose among %s", policy->name,
                             module, allowed);
        }
    }
    return true;
}

bool policy_permits(const struct policy *policy, const struct tightening *wanted, struct error *err)
{
    const struct limits *limits = &policy->limits;

    if (wanted->memory > limits->memory)
        return error_set(err, ERR_INVALID,
                         "%lld MiB of memory is more than policy %s's limit of %lld MiB (%s); ask "
                         "for less, or use a policy with a larger limits.memory",
                         (long long)(wanted->memory / MIB), policy->name,
                         (long long)(limits->memory / MIB), size_text(limits->memory).text);
    if (wanted->memory && wanted->memory < LEAST_MEMORY)
        return error_set(err, ERR_INVALID, "Python cannot run in %s of memory; ask for at least %s",
                         size_text(wanted->memory).text, size_text(LEAST_MEMORY).text);
    if (wanted->ttl_ms > limits->lifetime_ms)
        return error_set(err, ERR_INVALID,
                         "a session of %lld s is longer than policy %s's limit of %lld s (%s); ask "
                         "for less, or use a policy with a larger limits.lifetime",
                         (long long)(wanted->ttl_ms / 1000), policy->name,
                         (long long)(limits->lifetime_ms / 1000),
                         duration_text(limits->lifetime_ms).text);
    return limits_permit_timeout(limits, wanted->timeout_ms, err) &&
           imports_permitted(policy, wanted->allowed_imports, err);
}

bool policy_permits_keeping(const struct policy *policy, const char *purpose, struct error *err)
{
    return policy->keep_ms > 0 ||
           error_set(err, ERR_INVALID,
                     "a session must be saved %s, and policy %s does not allow that; use a policy "
                     "that has storage.keep, or ask the operator to add it",
                     purpose, policy->name);
}

void policy_confine(const struct policy *policy, struct tightening *wanted)
{
    scoped_json *earlier = wanted->allowed_imports;
    struct error ignored;
    json_t *module;
    size_t index;

    wanted->memory = MIN(wanted->memory, policy->limits.memory);
    wanted->ttl_ms = MIN(wanted->ttl_ms, policy->limits.lifetime_ms);
    wanted->allowed_imports = earlier ? json_array() : NULL;
    json_array_foreach(earlier, index, module) {
        scoped_json *alone = json_pack("[O]", module);
        if (policy_permits(policy, &(struct tightening){.allowed_imports = alone}, &ignored))
            json_array_append(wanted->allowed_imports, module);
    }
}
