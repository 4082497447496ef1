/* The engine's readings of a session's CPU time, which no guest can lower. They are taken off the
 * path of any request, and also catch a sandbox that works on when it should be still. */
#include "manager/session/internal.h"

enum {
    FIRST_PAUSED_READING_MS = 2000,
    QUOTA_READING_MS = 5000,
    STRAY_ALLOWANCE_US = 1000000,
    /* What a sandbox may use at rest: a runtime such as gVisor is never quite still. */
    RESTING_US_PER_MS = 20,
    BYTES_MOVED_PER_US = 100, /* by a slow guest */
    REQUEST_COST_US = 1000,
};

struct reading {
    struct session *session;
    int64_t moved_in_ms; /* tells its sandbox from a later one */
};

void session_excuse_transfer(struct session *session, size_t size)
{
    if (session->residence)
        session->residence->meter.stray_cpu_us -=
            REQUEST_COST_US + (int64_t)size / BYTES_MOVED_PER_US;
}

/* Takes the sandbox from a session that keeps using CPU while it is paused, or after its tenant's
 * quota is used up. A running cell may finish, though. */
static void stray_cpu_judge(struct session *session, int64_t used_us)
{
    struct meter *meter = &session->residence->meter;
    bool stayed_paused = session_is_paused(session) && meter->last_reading_was_paused;
    struct error refusal;
    bool is_over_quota =
        TAILQ_EMPTY(&session->cells.executions) && !session_may_use_cpu(session, &refusal);

    used_us -= (monotonic_ms() - meter->judged_ms) * RESTING_US_PER_MS;
    meter->judged_ms = monotonic_ms();
    meter->last_reading_was_paused = session_is_paused(session);
    meter->stray_cpu_us =
        stayed_paused || is_over_quota ? MAX(meter->stray_cpu_us + used_us, 0) : 0;
    if (meter->stray_cpu_us <= STRAY_ALLOWANCE_US)
        return;
    if (stayed_paused)
        session_lose_sandbox(session, END_UNRESPONSIVE,
                             "its processes kept running while it was paused");
    else
        session_lose_sandbox(
            session, END_CPU_QUOTA,
            "its processes kept running after its tenant's CPU time for the day was "
            "used up");
}

static void reading_use(struct session *session, int64_t cpu_us)
{
    int64_t before_us = session->charges.cpu_us;

    session_charge_cpu(session, cpu_us);
    if (!session_is_alive(session) || session->sessions->stopping)
        return;
    session_charge_time(session);
    session_save(session, NULL, NULL);
    stray_cpu_judge(session, session->charges.cpu_us - before_us);
}

static void reading_taken(int64_t cpu_us, const struct error *err, void *arg)
{
    scoped_free struct reading *reading = arg;
    struct session *session = reading->session;

    if (session->residence && session->clock.moved_in_ms == reading->moved_in_ms) {
        session->residence->meter.is_reading = false;
        if (!err)
            reading_use(session, cpu_us);
    }
    session_release(session);
}

static bool reading_is_due(const struct session *session)
{
    const struct meter *meter = &session->residence->meter;
    int64_t gap_ms = session_has_cpu_quota(session) ? QUOTA_READING_MS
                                                    : pool_usage_gap_ms(session->sessions->pool);

    if (session_is_paused(session)) /* often at first, and then ever less so */
        gap_ms =
            MIN(gap_ms, MAX(meter->read_ms - session->clock.paused_at_ms, FIRST_PAUSED_READING_MS));
    return !meter->is_reading && monotonic_ms() - meter->read_ms >= gap_ms;
}

void session_meter(struct session *session)
{
    if (session_is_arriving(session) || !session_has_link(session, LINK_UP) ||
        !reading_is_due(session))
        return;
    session->residence->meter.is_reading = true;
    session->residence->meter.read_ms = monotonic_ms();

    struct reading *reading = xcalloc(1, sizeof *reading);
    *reading = (struct reading){session_retain(session), session->clock.moved_in_ms};
    sandbox_measure(session_sandbox(session), reading_taken, reading);
}
