/* The time that the user's processes have lost to other work on the host: they were ready to run,
 * and got no processor. It is an estimate. Where Linux does not say, as under gVisor, it is 0. */
#pragma once

#include <stdint.h>

#include "common/wire/json.h"

struct crowding {
    int64_t lost_us;
    int64_t elapsed_us, cpu_us, own_delay_us; /* at the last reading */
    json_t *delays;                           /* likewise, by each thread's id */
    int64_t advanced_us;                      /* counted then, ahead of Linux's report */
    int64_t unexplained_us;                   /* idle time that a late report may yet explain */
};

/* None of them may be alive yet. */
struct crowding crowding_start(void);

/* Brings `lost_us` up to date, from the time and the CPU time since the start. `has_ended` is for
 * the reading that follows their exit. */
void crowding_read(struct crowding *crowding, int64_t elapsed_us, int64_t cpu_us, bool has_ended);

void crowding_clear(struct crowding *crowding);
