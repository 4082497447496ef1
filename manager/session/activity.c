/* What is under way in a session, so that its state machine can reach executions and operations
 * without knowing them. */
#include "manager/session/internal.h"

bool session_is_in_use(const struct session *session)
{
    const struct activity *activity;

    TAILQ_FOREACH(activity, &session->activities, link) {
        if (!activity->is_chore)
            return true;
    }
    return false;
}

void session_wake_soon(struct session *session)
{
    if (session->state == SESSION_ASLEEP && session_is_in_use(session))
        later_schedule(session->sessions, &session->wake);
}

static void activity_count_as_use(struct session *session, const struct activity *activity)
{
    if (!activity->is_chore)
        session->deadlines.active_ms = monotonic_ms(); /* its timer finds this when it fires */
}

void activity_begin(struct session *session, struct activity *activity)
{
    TAILQ_INSERT_TAIL(&session->activities, activity, link);
    activity_count_as_use(session, activity);
    session_wake_soon(session);
}

void activity_end(struct session *session, struct activity *activity)
{
    TAILQ_REMOVE(&session->activities, activity, link);
    activity_count_as_use(session, activity);
}

void activities_follow_state(struct session *session)
{
    const struct activity *activity;

    TAILQ_FOREACH(activity, &session->activities, link)
        activity->state_changed(activity->arg);
}

void activities_cut_off(struct session *session, const struct error *why)
{
    struct activity *activity, *next;

    TAILQ_FOREACH_REMOVING(activity, next, &session->activities, link)
        activity->cut_off(why, activity->arg);
}
