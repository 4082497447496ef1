/* The limits on one session's connections, which hold for each of going out and coming in. */
#pragma once

#include "common/wire/base.h"

enum { MOST_CONNECTIONS = 128, CONNECTIONS_PER_S = 200 /* in bursts of up to twice that */ };

/* All zero is a new one. */
struct pace {
    int64_t paid_until_ms;
};

/* How long until there may be another. */
static inline int64_t pace_wait_ms(const struct pace *pace)
{
    return MAX(pace->paid_until_ms - 2000 - monotonic_ms(), 0);
}

static inline void pace_count(struct pace *pace)
{
    pace->paid_until_ms = MAX(pace->paid_until_ms, monotonic_ms()) + 1000 / CONNECTIONS_PER_S;
}

static inline bool pace_take(struct pace *pace)
{
    bool is_due = pace_wait_ms(pace) == 0;

    if (is_due)
        pace_count(pace);
    return is_due;
}
