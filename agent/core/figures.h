/* A check on the rule that an answer states no number that no cell printed. */
#pragma once

#include "agent/core/thread.h"

/* The figures of the step at `answer` that are no rounding of a number in an earlier tool's result
 * or question. They borrow from the arena. Only significant digits are compared, so 0.3397, "34.0%"
 * and "1.234,5" need no units or locale; a figure with fewer than three would match by chance, and
 * is let through. */
struct strings figures_unsupported(const struct thread *thread, size_t answer, struct arena *arena);

/* The sentence that tells a reader of those figures, which the caller frees. NULL for none. */
char *figures_warning(struct strings unsupported);

/* The first figure in the text. If there is none, it is empty and at the text's end. */
struct span figure_next(const char *text);
