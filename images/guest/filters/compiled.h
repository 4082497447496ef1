/* Every variant of the seccomp filters, compiled at build time from rules.c. */
#pragma once

#include <linux/filter.h>

/* A variant is a sum of these. */
enum {
    FILTER_ON_DISK = 1,
    FILTER_IN_POD = 2,
    FILTER_SHIELDS_VISITORS = 4,
    FILTER_MAY_HIDE = 8,
    FILTER_VARIANTS = 16,
};

extern const struct sock_fprog user_filters[FILTER_VARIANTS];

/* The first refuses TCP over IPv4, and the second passes it to a listener. */
extern const struct sock_fprog network_filters[2];
