/* Charging CPU time to tenants. Each session has a mark, which readings can only raise. A guest's
 * own figure keeps the mark current for free; the engine's readings, which no guest can lower, are
 * taken off the request's path. */
#include "common/units.h"
#include "manager/session/internal.h"

enum { QUOTA_READING_MS = 5000, PLAIN_READING_MS = 60000, BACKGROUND_ALLOWANCE_US = 1000000 };

void session_charge_cpu(struct session *session, int64_t total_us)
{
    int64_t age_ms = MAX(wall_ms() - session->created_ms, 0) + 1000;
    int64_t charged_ms = (MAX(total_us, 0) - session->cpu_us) / 1000;

    charged_ms = MIN(charged_ms, age_ms * session->limits.millicpus / 1000);
    if (charged_ms <= 0)
        return;
    session->cpu_us += charged_ms * 1000;
    usage_add(session->sessions->tenants, session->owner.tenant,
              &(struct usage){.cpu_ms = charged_ms});
}

static void reading_taken(json_t *reading, const struct error *err, void *arg)
{
    struct session *session = arg;
    int64_t before_us = session->cpu_us;
    struct error refusal;

    session->measuring = false;
    session_charge_cpu(session, json_get_integer(reading, "cpu_us", 0));
    if (session->state == SESSION_LIVE && !session->sessions->stopping &&
        session->cpu_us > before_us) {
        if (!session_is_ephemeral(session))
            session_save(session, NULL, NULL);
        /* A running cell may finish. Background processes would otherwise never be stopped. */
        if (session->cpu_us - before_us > BACKGROUND_ALLOWANCE_US &&
            TAILQ_EMPTY(&session->executions) &&
            !tenants_allow_cpu(session->sessions->tenants, session->owner.tenant, &refusal))
            session_finish(session, "cpu_quota",
                           "its processes kept running after its tenant's CPU time for the day was "
                           "used up",
                           NULL);
    }
    session_release(session);
}

static bool has_quota(const struct session *session)
{
    return tenants_have_cpu_quota(session->sessions->tenants, session->owner.tenant);
}

void session_meter(struct session *session)
{
    int64_t gap_ms = has_quota(session) ? QUOTA_READING_MS : PLAIN_READING_MS;

    if (session->measuring || !session->synchronised ||
        monotonic_ms() - session->measured_ms < gap_ms)
        return;
    session->measuring = true;
    session->measured_ms = monotonic_ms();
    sandbox_measure(session_sandbox(session), reading_taken, session_retain(session));
}

static void lease_release(struct session *session)
{
    pool_release(session->lease);
    session->lease = NULL;
}

static void last_reading_taken(json_t *reading, const struct error *err, void *arg)
{
    lease_release(arg);
    reading_taken(reading, err, arg);
}

void session_meter_and_release(struct session *session)
{
    if (has_quota(session) && session->synchronised)
        sandbox_measure(session_sandbox(session), last_reading_taken, session_retain(session));
    else
        lease_release(session);
}
