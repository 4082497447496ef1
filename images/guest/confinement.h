/* The guest's check of its own container, so that an engine's mistake cannot run code unguarded.
 * It checks only what can be seen from inside: a cgroup's limits, for one, may be set above it. */
#pragma once

#include <stdbool.h>

/* If a guard is missing, names each such one on standard error and returns false. */
bool confinement_check(void);
