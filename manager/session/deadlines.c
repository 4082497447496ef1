/* What time does to a live session: its ttl, its idle limit, its lifetime, and the pauses between.
 */
#include "common/units.h"
#include "manager/session/saving.h"

enum { SLEEP_POLL_MS = 1000 };

static void state_and_expiry_set(struct session *session, enum session_state state,
                                 int64_t expires_ms)
{
    session->deadlines.expires_ms = expires_ms;
    if (session->state != state) {
        session_become(session, state);
        session->deadlines.active_ms = monotonic_ms();
        session->residence->meter.last_reading_was_paused = false;
        guest_tell(session, state == SESSION_PAUSED ? "pause" : "resume");
        interrupts_send_deferred(session);
        activities_follow_state(session);
    }
    guest_send_terms(session);
    deadlines_arm(session);
}

void deadlines_run_until(struct session *session, int64_t expires_ms)
{
    state_and_expiry_set(session, SESSION_RUNNING, expires_ms);
}

void deadlines_pause(struct session *session)
{
    int64_t limit_ms = session->deadlines.pause_limit_ms;
    int64_t end_ms = session_lifetime_end_ms(session);

    if (limit_ms)
        end_ms = MIN(end_ms, session_now_ms(session) + limit_ms);
    state_and_expiry_set(session, SESSION_PAUSED, end_ms);
}

/* Its time in this sandbox is up. */
static void session_retire(struct session *session, enum end_reason reason, const char *message)
{
    bool is_last_chance = session_now_ms(session) >= session_lifetime_end_ms(session);

    if (!session_sleeps_when_due(session))
        session_finish(session, reason, message, NULL);
    else if (session_has_link(session, LINK_UP) &&
             (is_last_chance || monotonic_ms() >= session->residence->next_sleep_ms))
        sleep_begin(session, NULL, NULL, NULL);
    else
        timer_start(session->deadlines.timer, SLEEP_POLL_MS);
}

static void session_expire(struct session *session)
{
    if (session->deadlines.expires_ms >= session_lifetime_end_ms(session)) {
        scoped_free char *message = xasprintf("it reached its policy's lifetime of %s",
                                              duration_text(session->limits.lifetime_ms).text);
        session_retire(session, END_LIFETIME, message);
    } else if (session_is_paused(session)) {
        scoped_free char *message =
            xasprintf("it was paused for %s, the limit that it was given",
                      duration_text(session->deadlines.pause_limit_ms).text);
        session_retire(session, END_EXPIRED, message);
    } else if (session->deadlines.rule == PAUSE_AT_TTL) {
        deadlines_pause(session);
        session_audit(session, NULL, "session.pause", "ok", NULL);
        session_save(session, NULL, NULL);
    } else {
        session_retire(session, END_EXPIRED, "its time to live ran out");
    }
}

void session_end_idle(struct session *session)
{
    scoped_free char *message = xasprintf("it was idle for %s, its policy's limit",
                                          duration_text(session->limits.idle_ms).text);

    session_retire(session, END_IDLE, message);
}

/* While we cannot reach it, we cannot know that it is idle. */
static bool idle_limit_applies(const struct session *session)
{
    return session_can_idle(session) && session_has_link(session, LINK_UP);
}

static int64_t idle_left_ms(const struct session *session)
{
    return session->deadlines.active_ms + session->limits.idle_ms - monotonic_ms();
}

static void timer_fired(evutil_socket_t fd, short what, void *arg)
{
    struct session *session = arg;

    if (!session_is_settled(session))
        return;
    if (session_time_left_ms(session) <= 0) {
        session_expire(session);
        return;
    }
    if (idle_limit_applies(session) && session_is_in_use(session)) {
        session->deadlines.active_ms = monotonic_ms();
        guest_tell(session, "ping"); /* it cannot tell that a quiet stream is still wanted */
    }
    if (idle_limit_applies(session) && idle_left_ms(session) <= 0)
        session_end_idle(session);
    else
        deadlines_arm(session);
}

void deadlines_arm(struct session *session)
{
    int64_t left_ms = session_time_left_ms(session);

    if (idle_limit_applies(session)) /* early enough for a ping to be in time */
        left_ms = MIN(left_ms, MIN(idle_left_ms(session), session->limits.idle_ms / 2));
    if (!session->deadlines.timer)
        session->deadlines.timer = evtimer_new(session->sessions->base, timer_fired, session);
    timer_start(session->deadlines.timer, left_ms);
}
