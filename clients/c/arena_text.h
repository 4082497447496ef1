/* Copies of text from outside that last as long as an arena. They are valid UTF-8, with U+FFFD for
 * what was not, and end with a NUL. */
#pragma once

#include "common/values.h"

struct span arena_span(struct arena *arena, struct span bytes);

/* NULL gives NULL. */
const char *arena_text(struct arena *arena, const char *text);
