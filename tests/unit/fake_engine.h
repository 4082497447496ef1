/* An engine that answers only when told to, in any order, and sometimes fails. Its containers'
 * guests agree to everything, and finish a cell or a save only when told to. All that one saves is
 * how many cells it has run, which is a cell's execution count. */
#pragma once

#include <sys/queue.h>

#include "manager/engine/engine.h"

enum { FAKE_CELL_CPU_MS = 10 };

/* It has every image but these, and can run only GUEST_PROGRAM. */
#define FAKE_ABSENT_IMAGE_PREFIX "absent"

struct fake_engine {
    struct engine engine;
    struct event_base *base;
    uint64_t random;
    unsigned failures_per_100;
    bool is_down;        /* every call fails, and has no effect */
    bool finishes_cells; /* at once, untold */
    bool lacks_loopback;
    int interrupts_while_paused;
    TAILQ_HEAD(, fake_call) calls;
    TAILQ_HEAD(, fake_container) containers;
    struct fake_container *by_name;
    LIST_HEAD(, fake_volume) volumes;
    json_t *fates; /* the state in which each container ended, by name */
};

/* The pool's engine->ops->free() ends only its calls: containers run on until it is cleared. */
void fake_engine_init(struct fake_engine *fake, struct event_base *base, uint64_t seed);
void fake_engine_clear(struct fake_engine *fake);

/* From 0 to `bound` - 1, from the seed. */
unsigned fake_roll(struct fake_engine *fake, unsigned bound);

/* Answers one call, chosen at random. A failure may come after the call has had its effect. */
void fake_answer(struct fake_engine *fake);

/* Every cell and save that is not paused. */
void fake_finish_cells(struct fake_engine *fake);

/* Cuts one container's connection, and with `kill` also removes it. */
void fake_disturb(struct fake_engine *fake, bool kill);

/* Ends a container, as the world outside would. */
void fake_end(struct fake_engine *fake, const char *name, enum container_state state);

void fake_cut_connections(struct fake_engine *fake);

/* How many containers have a name with this prefix. */
int fake_count(const struct fake_engine *fake, const char *prefix);
