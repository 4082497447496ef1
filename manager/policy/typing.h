/* Explains a YAML file that failed because of how it was typed, pasted or saved. These causes are
 * hard to see, and the parser reports only their effects, often on another line. */
#pragma once

#include <stddef.h>

#include "common/error.h"

/* Each sets "SOURCE:LINE: the cause; the fix" and returns true, or leaves `err` alone. */

/* A Markdown fence, a character that only looks like the right one, or "key=value". */
bool typing_blame(const char *source, const char *text, size_t size, struct error *err);

/* A tab before the first word of that line, counted from 1. */
bool typing_blame_tab(const char *source, const char *text, size_t size, size_t line,
                      struct error *err);

/* Says why the byte at `offset` is not text that YAML allows. */
void typing_blame_byte(const char *source, const char *text, size_t size, size_t offset,
                       struct error *err);
