/* Linux refuses an argument of 128 KiB, so a shell's longer script goes through a descriptor. */
#pragma once

#include <stdbool.h>

bool argument_is_too_long(const char *argument);

/* If `argv` has such a script after "-c", replaces it with a short one that runs it from
 * descriptor 3, and returns what must become that descriptor. Otherwise returns -1. */
int script_move_to_descriptor(const char **argv);
