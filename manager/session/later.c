/* Calls that are put off until the loop next turns. Unlike events, they can be run at a stop. */
#include "manager/session/internal.h"

void later_schedule(struct sessions *sessions, struct later *later)
{
    if (later->is_due)
        return;
    later->is_due = true;
    TAILQ_INSERT_TAIL(&sessions->laters, later, link);
    event_schedule(sessions->next_turn);
}

void later_cancel(struct sessions *sessions, struct later *later)
{
    if (later->is_due)
        TAILQ_REMOVE(&sessions->laters, later, link);
    later->is_due = false;
}

void laters_flush(struct sessions *sessions)
{
    while (!TAILQ_EMPTY(&sessions->laters)) {
        struct later *later = TAILQ_FIRST(&sessions->laters);
        later_cancel(sessions, later);
        later->run(later->arg);
    }
}

static void loop_turned(evutil_socket_t fd, short what, void *arg)
{
    laters_flush(arg);
}

void laters_open(struct sessions *sessions)
{
    TAILQ_INIT(&sessions->laters);
    sessions->next_turn = evtimer_new(sessions->base, loop_turned, sessions);
}
