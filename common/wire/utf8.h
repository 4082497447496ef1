/* Keeping text valid UTF-8 wherever it was cut. NUL counts as a valid character. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* How many bytes from the start are whole, valid characters. */
size_t utf8_valid_prefix(const char *text, size_t length);

static inline bool utf8_is_valid(const char *text, size_t length)
{
    return utf8_valid_prefix(text, length) == length;
}

/* How many bytes at the end (0 to 3) begin a character that more input could finish. */
size_t utf8_unfinished_suffix(const char *text, size_t length);

/* A copy, ended by a NUL, with U+FFFD for each invalid byte. The caller frees it.
 * `repaired_length` may be NULL. */
char *utf8_repair(const char *text, size_t length, size_t *repaired_length);

/* Overwrites each invalid byte with '?', for a buffer that cannot grow. */
void utf8_mask_invalid(char *text, size_t length);
