/* What is under way in a session, so that its state machine can reach executions and operations
 * without knowing them. */
#include "manager/session/internal.h"

void activity_begin(struct session *session, struct activity *activity)
{
    TAILQ_INSERT_TAIL(&session->activities, activity, link);
    session->deadlines.active_ms = monotonic_ms();
}

void activity_end(struct session *session, struct activity *activity)
{
    TAILQ_REMOVE(&session->activities, activity, link);
    session->deadlines.active_ms = monotonic_ms(); /* its timer finds this when it fires */
}

void activities_follow_pause(struct session *session)
{
    const struct activity *activity;

    TAILQ_FOREACH(activity, &session->activities, link)
        activity->pause_changed(activity->arg);
}

void activities_conclude(struct session *session)
{
    struct activity *activity, *next;

    TAILQ_FOREACH_REMOVING(activity, next, &session->activities, link) {
        if (activity->session_ended)
            activity->session_ended(activity->arg);
    }
}
