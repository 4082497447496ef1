/* Threads that take turns among lanes, one short step at a time, so that no lane holds up another.
 * A lane's steps run in order and never together: what only they touch needs no lock. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "common/wire/base.h"

struct step {
    void (*run)(struct step *step);    /* on a worker */
    void (*finish)(struct step *step); /* then on the loop, in the lane's order */
    TAILQ_ENTRY(step) link;
};

TAILQ_HEAD(steps, step);

/* Starts zeroed, and must outlive its steps. */
struct lane {
    struct steps steps;
    bool is_active; /* it runs a step, or waits for its turn */
    TAILQ_ENTRY(lane) link;
};

/* Steps only queue until workers_start(). */
struct workers *workers_new(struct event_base *base);
void workers_start(struct workers *workers);
void workers_submit(struct workers *workers, struct lane *lane, struct step *step);

/* First runs and finishes every step, and those that they lead to. */
void workers_free(struct workers *workers);
