/* An engine that answers only when told to, in any order, and sometimes fails. Its containers'
 * guests agree to everything, and finish a cell only when told to. */
#pragma once

#include <sys/queue.h>

#include "manager/engine/engine.h"

enum { FAKE_CELL_CPU_MS = 10 };

struct fake_engine {
    struct engine engine;
    struct event_base *base;
    uint64_t random;
    unsigned failures_per_100;
    int interrupts_while_paused;
    TAILQ_HEAD(, fake_call) calls;
    TAILQ_HEAD(, fake_container) containers;
};

/* The pool's engine->ops->free() ends only its calls: containers run on until it is cleared. */
void fake_engine_init(struct fake_engine *fake, struct event_base *base, uint64_t seed);
void fake_engine_clear(struct fake_engine *fake);

/* From 0 to `bound` - 1, from the seed. */
unsigned fake_roll(struct fake_engine *fake, unsigned bound);

/* Answers one call, chosen at random. A failure may come after the call has had its effect. */
void fake_answer(struct fake_engine *fake);

/* Every cell that is not paused. */
void fake_finish_cells(struct fake_engine *fake);

/* Cuts one container's connection, and with `kill` also removes it. */
void fake_disturb(struct fake_engine *fake, bool kill);

/* How many containers have a name with this prefix. */
int fake_count(const struct fake_engine *fake, const char *prefix);

json_t *fake_info(void);
