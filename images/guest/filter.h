/* The seccomp filter that user code runs under, on top of the engine's profile. Its rules are in
 * filters/rules.c. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>

/* Applies the filter to the calling process and all that it starts. One that `may_hide` can still
 * stop being dumpable, and must then load filter_for_user() itself, before any user code runs. */
bool filter_apply(bool may_hide);
const struct sock_fprog *filter_for_user(void);

/* A second filter, for network_guard.h. It refuses IP sockets, but if it `notifies`, passes TCP
 * over IPv4 to its listener. */
const struct sock_fprog *filter_for_network(bool notifies);
