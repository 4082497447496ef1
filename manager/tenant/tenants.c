#include "common/units.h"
#include "manager/tenant/internal.h"

/* A quarter of the daemon's connections, so that one tenant's flood leaves room for the rest. */
enum { MOST_OPEN_REQUESTS = 512 };

const struct config *tenants_config(const struct tenants *tenants)
{
    return tenants->config;
}

void tenants_set_config(struct tenants *tenants, struct config *config)
{
    config_free(tenants->config);
    tenants->config = config;
}

struct token tenants_derive(const struct tenants *tenants, const char *subject, size_t digits)
{
    return token_derive(tenants->secret.text, subject, digits);
}

const struct tenant *tenants_limits(const struct tenants *tenants, const char *name)
{
    static const struct tenant unlimited;
    const struct tenant *tenant = config_tenant(tenants->config, name);

    return tenant ? tenant : &unlimited;
}

struct policy *tenants_policy_for(const struct tenants *tenants, const struct caller *caller,
                                  const char *name, struct error *err)
{
    const struct tenant *tenant = config_tenant(tenants->config, caller->tenant);

    if (!tenant) {
        error_set(err, ERR_FORBIDDEN, "tenant %s is no longer in tenants.yaml; ask the operator",
                  caller->tenant);
        return NULL;
    }
    return config_policy_for(tenants->config, tenant, name, err);
}

/* A token bucket that holds one second's requests. */
static bool rate_allows(struct account *account, int64_t per_second)
{
    int64_t now_ms = monotonic_ms();
    double earned = (double)(now_ms - account->tokens_at_ms) * (double)per_second / 1000;

    account->request_tokens = MIN(account->request_tokens + earned, (double)per_second);
    account->tokens_at_ms = now_ms;
    if (account->request_tokens < 1)
        return false;
    account->request_tokens--;
    return true;
}

bool tenants_request_begin(struct tenants *tenants, const struct caller *caller, struct error *err)
{
    struct account *account = account_for(tenants, caller->tenant);
    int64_t per_second = tenants_limits(tenants, caller->tenant)->requests_per_second;

    if (per_second && !rate_allows(account, per_second))
        return error_set(err, ERR_LIMIT,
                         "tenant %s is over its limit of %lld requests a second "
                         "(limits.requests_per_second); slow down and try again",
                         caller->tenant, (long long)per_second);
    if (tenants->config->has_tenants_file && account->requests >= MOST_OPEN_REQUESTS)
        return error_set(
            err, ERR_LIMIT,
            "tenant %s has %d requests open, which is the limit; wait for some to finish",
            caller->tenant, MOST_OPEN_REQUESTS);
    account->requests++;
    return true;
}

void tenants_request_end(struct tenants *tenants, const struct caller *caller)
{
    account_for(tenants, caller->tenant)->requests--;
}

struct share *tenants_share(struct tenants *tenants, const char *tenant)
{
    return &account_for(tenants, tenant)->share;
}

bool tenants_allow_session(struct tenants *tenants, const char *tenant, const char *user,
                           int64_t memory, struct error *err)
{
    struct account *account = account_for(tenants, tenant);
    const struct tenant *limits = tenants_limits(tenants, tenant);

    if (user && limits->sessions_per_user &&
        member_for(account, user)->sessions >= limits->sessions_per_user)
        error_set(err, ERR_LIMIT,
                  "the user \"%s\" is at the limit of %lld live sessions "
                  "(limits.sessions_per_user); end one, or try again later",
                  user, (long long)limits->sessions_per_user);
    else if (limits->sessions && account->sessions >= limits->sessions)
        error_set(err, ERR_LIMIT,
                  "tenant %s is at its limit of %lld live sessions (limits.sessions); end one, or "
                  "try again later",
                  tenant, (long long)limits->sessions);
    else if (limits->memory && account->memory + memory > limits->memory)
        error_set(err, ERR_LIMIT,
                  "tenant %s's sessions hold %s of its %s of memory (limits.memory), and this one "
                  "needs %s; end one, or ask for less with memory_mb",
                  tenant, size_text(account->memory).text, size_text(limits->memory).text,
                  size_text(memory).text);
    else
        return tenants_allow_cpu(tenants, tenant, err);
    err->retry_after_s = 5;
    return false;
}

void tenants_count_session(struct tenants *tenants, const char *tenant, const char *user,
                           int64_t memory, int count)
{
    struct account *account = account_for(tenants, tenant);

    member_for(account, user)->sessions += count;
    account->sessions += count;
    account->memory += count * memory;
}

bool tenants_have_cpu_quota(const struct tenants *tenants, const char *tenant)
{
    return tenants_limits(tenants, tenant)->cpu_ms_per_day > 0;
}

bool tenants_allow_cpu(struct tenants *tenants, const char *tenant, struct error *err)
{
    int64_t quota_ms = tenants_limits(tenants, tenant)->cpu_ms_per_day;

    if (!quota_ms || account_for(tenants, tenant)->cpu_ms_today < quota_ms)
        return true;
    error_set(err, ERR_LIMIT,
              "tenant %s has used its %s of CPU time for today (limits.cpu_per_day); it renews at "
              "00:00 UTC",
              tenant, duration_text(quota_ms).text);
    err->retry_after_s = (int)((DAY_MS - wall_ms() % DAY_MS) / 1000 + 1);
    return false;
}
