/* What a session costs its tenant: its quota, its share of the budget, its usage and its audit log.
 *
 * Time and CPU time each have a mark that can only rise, so nothing is charged twice. A guest's own
 * figure keeps the CPU mark current for free, and metering.c checks it against the engine's. */
#include "manager/session/internal.h"

void session_hold_quota(struct session *session, bool holds)
{
    if (holds != session->holds_quota)
        tenants_count_session(session->sessions->tenants, session->owner.tenant, session->user,
                              session->limits.memory, holds ? 1 : -1);
    session->holds_quota = holds;
}

const struct policy *session_keeping_policy(const struct session *session, const char *purpose,
                                            struct error *err)
{
    const struct policy *policy =
        tenants_policy_for(session->sessions->tenants, &session->owner, session->policy, err);

    return policy && policy_permits_keeping(policy, purpose, err) ? policy : NULL;
}

struct claim session_claim(const struct session *session, enum stage stage)
{
    return (struct claim){.share = tenants_share(session->sessions->tenants, session->owner.tenant),
                          .stage = stage};
}

bool session_may_use_cpu(const struct session *session, struct error *err)
{
    return tenants_allow_cpu(session->sessions->tenants, session->owner.tenant, err);
}

bool session_has_cpu_quota(const struct session *session)
{
    return tenants_have_cpu_quota(session->sessions->tenants, session->owner.tenant);
}

void session_add_usage(const struct session *session, const struct usage *usage)
{
    usage_add(session->sessions->tenants, session->owner.tenant, session->user, usage);
}

void session_charge_time(struct session *session)
{
    int64_t life_ms =
        MIN(session_now_ms(session), session->deadlines.expires_ms) - session->clock.moved_in_ms;

    if (!session->residence || life_ms <= session->charges.life_ms)
        return;
    session_add_usage(session, &(struct usage){.session_ms = life_ms - session->charges.life_ms});
    session->charges.life_ms = life_ms;
}

int64_t session_most_cpu_us(const struct session *session)
{
    int64_t age_ms = MAX(session_now_ms(session) - session->clock.moved_in_ms, 0) + 1000;

    return age_ms * session->limits.millicpus;
}

void session_charge_cpu(struct session *session, int64_t total_us)
{
    int64_t charged_ms =
        MIN(MAX(total_us, 0) - session->charges.cpu_us, session_most_cpu_us(session)) / 1000;

    if (charged_ms <= 0)
        return;
    session->charges.cpu_us += charged_ms * 1000;
    session_add_usage(session, &(struct usage){.cpu_ms = charged_ms});
}

void session_audit(const struct session *session, const char *key_id, const char *action,
                   const char *result, json_t *detail)
{
    audit_record(session->sessions->tenants, &(struct audit_event){.tenant = session->owner.tenant,
                                                                   .user = session->user,
                                                                   .key_id = key_id,
                                                                   .action = action,
                                                                   .session = session->id,
                                                                   .policy = session->policy,
                                                                   .result = result,
                                                                   .detail = detail});
}

json_t *session_audit_code(const struct session *session, const struct token *hash,
                           struct span code)
{
    return json_pack("{s:s,s:o*}", "code_sha256", hash->text, "code",
                     session->audit_code ? json_span(code) : NULL);
}
