/* The guest's check of its own container, so that an engine's mistake cannot run code unguarded.
 * It checks only what can be seen from inside: a cgroup's limits, for one, may be set above it. */
#pragma once

#include <stdbool.h>

/* If a guard is missing, names each such one on standard error and returns false. With
 * `guards_network`, the guest will see to the network itself. */
bool confinement_check(bool guards_network);

bool confinement_has_only_loopback(void);
