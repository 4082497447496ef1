/* libevent's timers, in milliseconds. Inline, so that the wire library needs only libc. */
#pragma once

#include <event2/event.h>

#include "common/wire/base.h"

static inline void timer_start(struct event *timer, int64_t ms)
{
    struct timeval delay = timeval_from_ms(ms);

    evtimer_add(timer, &delay);
}

/* Runs the event's callback later in this turn of the loop, once however often it is asked. */
static inline void event_schedule(struct event *event)
{
    event_active(event, EV_TIMEOUT, 0);
}
