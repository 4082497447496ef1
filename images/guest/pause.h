/* Pausing the sandbox, and the clock that stands still meanwhile. Whatever limits, interrupts or
 * starts user code keeps its time here. Only the lease runs on. */
#pragma once

#include "images/guest/guest.h"

bool is_paused(void);

/* The monotonic clock, less the time spent paused. */
int64_t unpaused_ms(void);

/* A timer on that clock. It never rings during a pause. */
struct alarm;

struct alarm *alarm_new(void (*ring)(void *arg), void *arg);
void alarm_start(struct alarm *alarm, int64_t delay_ms);
void alarm_free(struct alarm *alarm);
