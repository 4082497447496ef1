/* An activity that hears from its session only in the next turn of the loop. */
#include "manager/session/internal.h"

static void turn_came(void *arg)
{
    const struct errand *errand = arg;
    struct error why = errand->why ? *errand->why : (struct error){0}; /* it outlasts the errand */

    errand->proceed(errand->why ? &why : NULL, errand->arg);
}

void errand_prompt(struct errand *errand)
{
    later_schedule(errand->session->sessions, &errand->turn);
}

static void state_changed(void *arg)
{
    errand_prompt(arg);
}

static void cut_off(const struct error *why, void *arg)
{
    struct errand *errand = arg;

    activity_end(errand->session, &errand->activity);
    errand->why = xcalloc(1, sizeof *errand->why);
    *errand->why = *why;
    errand_prompt(errand);
}

void errand_begin(struct session *session, struct errand *errand, bool is_chore)
{
    errand->session = session_retain(session);
    errand->turn = (struct later){.run = turn_came, .arg = errand};
    errand->activity = (struct activity){
        .state_changed = state_changed, .cut_off = cut_off, .arg = errand, .is_chore = is_chore};
    activity_begin(session, &errand->activity);
}

void errand_end(struct errand *errand)
{
    if (!errand->why)
        activity_end(errand->session, &errand->activity);
    later_cancel(errand->session->sessions, &errand->turn);
    free(errand->why);
    session_release(errand->session);
}
