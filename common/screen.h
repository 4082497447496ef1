/* A program's output as a terminal would leave it, for a reader that is not one. */
#pragma once

#include <stddef.h>

/* A progress bar becomes its last state, and colours and other escape sequences go. `text` is valid
 * UTF-8, and so is the result, which is ended by a NUL and freed by the caller. */
char *screen_render(const char *text, size_t length, size_t *rendered_length);
