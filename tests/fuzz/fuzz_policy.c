/* A policy file, a tenants file, and each kind of value by itself. */
#include "common/units.h"
#include "manager/policy/briefing.h"
#include "manager/policy/config.h"
#include "manager/policy/sizing.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    scoped_free char *text = xstrndup((const char *)data, size);
    struct config *config = xcalloc(1, sizeof *config);
    struct error err;
    int64_t value;

    require(!size_parse(text, &value) || (value >= 0 && *size_text(value).text));
    require(!duration_parse(text, &value) || (value >= 0 && *duration_text(value).text));
    require(!time_parse(text, &value) || *time_text(value).text);

    struct policy *policy = policy_parse("p", "p.yaml", (const char *)data, size, &err);
    if (policy) {
        struct mounts mounts = policy_mounts(policy);
        scoped_json *described = policy_describe(policy);
        require(described && mounts.tmp > 0 && mounts.shm > 0 &&
                mounts.workspace + mounts.tmp + mounts.shm < policy->limits.memory);
    } else {
        require(starts_with(err.text, "p.yaml:"));
    }
    policy_release(policy);

    config->policy_count = 1;
    config->policies = xcalloc(1, sizeof *config->policies);
    config->policies[0] = policy_parse("p", "p.yaml", "image: i", strlen("image: i"), &err);
    require(config_parse_tenants(config, "t.yaml", (const char *)data, size, &err) ||
            starts_with(err.text, "t.yaml:"));
    config_free(config);
    return 0;
}
