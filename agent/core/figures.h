/* A check on the rule that an answer states no number that no cell printed. */
#pragma once

#include "agent/core/thread.h"

/* The figures of `answer` that are no rounding of a number in a tool's result or a question. They
 * borrow from the arena. Only significant digits are compared, so 0.3397, "34.0%" and "1.234,5"
 * need no units or locale; a figure with fewer than three would match by chance, and is let
 * through. */
struct strings figures_unsupported(const char *answer, const struct thread *thread,
                                   struct arena *arena);
