/* Charging sessions' time and CPU time to tenants. Each session has a mark for both, which can only
 * rise. A guest's own figure keeps the CPU mark current for free; the engine's readings, which no
 * guest can lower, are taken off the request's path. */
#include "manager/session/internal.h"

enum {
    FIRST_PAUSED_READING_MS = 2000,
    QUOTA_READING_MS = 5000,
    PLAIN_READING_MS = 60000,
    STRAY_ALLOWANCE_US = 1000000,
    RESTING_US_PER_MS =
        20, /* what a sandbox may use at rest; a runtime such as gVisor is never quite still */
    BYTES_MOVED_PER_US = 100, /* by a slow guest */
    REQUEST_COST_US = 1000,
};

void session_charge_time(struct session *session)
{
    int64_t life_ms = MIN(session_now_ms(session), session->expires_ms) - session->created_ms;

    if (life_ms <= session->charged_ms)
        return;
    usage_add(session->sessions->tenants, session->owner.tenant,
              &(struct usage){.session_ms = life_ms - session->charged_ms});
    session->charged_ms = life_ms;
}

void sessions_charge_time(struct sessions *sessions)
{
    for (struct session *session = sessions->table; session; session = session->hh.next) {
        if (session->state == SESSION_LIVE && !session->restoring) {
            session_charge_time(session);
            session_save(session, NULL, NULL);
        }
    }
}

void session_charge_cpu(struct session *session, int64_t total_us)
{
    int64_t age_ms = MAX(session_now_ms(session) - session->created_ms, 0) + 1000;
    int64_t charged_ms = (MAX(total_us, 0) - session->cpu_us) / 1000;

    charged_ms = MIN(charged_ms, age_ms * session->limits.millicpus / 1000);
    if (charged_ms <= 0)
        return;
    session->cpu_us += charged_ms * 1000;
    usage_add(session->sessions->tenants, session->owner.tenant,
              &(struct usage){.cpu_ms = charged_ms});
}

void session_excuse_transfer(struct session *session, size_t size)
{
    session->stray_cpu_us -= REQUEST_COST_US + (int64_t)size / BYTES_MOVED_PER_US;
}

/* Ends a session that keeps using CPU while it is paused, or after its tenant's quota is used up. A
 * running cell may finish, though. */
static void stray_cpu_judge(struct session *session, int64_t used_us)
{
    bool stayed_paused = session->paused && session->last_reading_was_paused;
    struct error refusal;
    bool is_over_quota =
        TAILQ_EMPTY(&session->executions) &&
        !tenants_allow_cpu(session->sessions->tenants, session->owner.tenant, &refusal);

    used_us -= (monotonic_ms() - session->judged_ms) * RESTING_US_PER_MS;
    session->judged_ms = monotonic_ms();
    session->last_reading_was_paused = session->paused;
    session->stray_cpu_us =
        stayed_paused || is_over_quota ? MAX(session->stray_cpu_us + used_us, 0) : 0;
    if (session->stray_cpu_us <= STRAY_ALLOWANCE_US)
        return;
    if (stayed_paused)
        session_finish(session, "unresponsive", "its processes kept running while it was paused",
                       NULL);
    else
        session_finish(session, "cpu_quota",
                       "its processes kept running after its tenant's CPU time for the day was "
                       "used up",
                       NULL);
}

static void reading_taken(int64_t cpu_us, const struct error *err, void *arg)
{
    struct session *session = arg;
    int64_t before_us = session->cpu_us;

    session->measuring = false;
    session_charge_cpu(session, cpu_us);
    if (session->state == SESSION_LIVE && !session->sessions->stopping && !err) {
        session_charge_time(session);
        session_save(session, NULL, NULL);
        stray_cpu_judge(session, session->cpu_us - before_us);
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

    if (session->paused) /* often at first, and then ever less so */
        gap_ms =
            MIN(gap_ms, MAX(session->measured_ms - session->paused_at_ms, FIRST_PAUSED_READING_MS));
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

static void last_reading_taken(int64_t cpu_us, const struct error *err, void *arg)
{
    lease_release(arg);
    reading_taken(cpu_us, err, arg);
}

void session_meter_and_release(struct session *session)
{
    if (has_quota(session) && session->synchronised && !session->sessions->stopping)
        sandbox_measure(session_sandbox(session), last_reading_taken, session_retain(session));
    else
        lease_release(session);
}
