#include "manager/policy/tighten.h"

#include "common/units.h"

/* What a fresh kernel needs, without and with preloaded libraries. */
static const int64_t kernel_room = 64 * MIB, preloaded_kernel_room = 192 * MIB;

struct mounts policy_mounts(const struct policy *policy)
{
    int64_t workspace = policy->limits.workspace;
    int64_t spare = policy->limits.memory - workspace - kernel_room;
    int64_t wanted = MAX(workspace / 2, 16 * MIB);

    return (struct mounts){.workspace = workspace,
                           .tmp = MIN(wanted, spare / 4),
                           .shm = MIN(MIN(wanted, 256 * MIB), spare / 8)};
}

bool policy_fits_in(const struct policy *policy, int64_t memory)
{
    struct mounts mounts = policy_mounts(policy);
    int64_t room = json_array_size(policy->preload) ? preloaded_kernel_room : kernel_room;

    return memory == policy->limits.memory ||
           mounts.workspace + mounts.tmp + mounts.shm + room <= memory;
}

static char *copy_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

struct policy *policy_with_memory(const struct policy *policy, int64_t memory)
{
    struct policy *smaller = xcalloc(1, sizeof *smaller);

    *smaller = *policy;
    smaller->references = 1;
    smaller->name = xstrdup(policy->name);
    smaller->image = xstrdup(policy->image);
    smaller->runtime = copy_or_null(policy->runtime);
    smaller->wheelhouse = copy_or_null(policy->wheelhouse);
    smaller->preload = memory > preloaded_kernel_room ? json_incref(policy->preload) : json_array();
    json_incref(smaller->allowed_imports);
    json_incref(smaller->datasets);
    smaller->limits.memory = memory;
    smaller->limits.workspace = MIN(policy->limits.workspace, (memory - kernel_room) / 2);
    return smaller;
}

struct policy *policy_for_snapshot(const struct policy *policy)
{
    struct policy *maker = xcalloc(1, sizeof *maker);

    *maker = (struct policy){.references = 1,
                             .name = xstrdup("snapshot"),
                             .image = xstrdup(policy->image),
                             .runtime = copy_or_null(policy->runtime),
                             .preload = json_array(),
                             .datasets = json_array(),
                             .limits = {.memory = MAX(policy->limits.memory, 2 * GIB),
                                        .workspace = 64 * MIB,
                                        .millicpus = (policy->limits.millicpus + 999) / 1000 * 1000,
                                        .pids = 256}};
    return maker;
}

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
