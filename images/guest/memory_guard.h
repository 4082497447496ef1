/* Kills a process just short of the memory limit, where Linux would choose badly at it: where it
 * kills the whole container, or where the guest's own score leaves no room to rank the rest.
 *
 * It races the code, and can lose. usage.h then gives the lower limit, and counts these kills. */
#pragma once

/* Before user code first runs. It does nothing where Linux chooses well. */
void memory_guard_start(void);
