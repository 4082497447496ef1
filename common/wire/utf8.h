/* Keeping text valid UTF-8 wherever it was cut. NUL counts as a valid character. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define UTF8_REPLACEMENT "\xEF\xBF\xBD"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* How many bytes of a byte order mark the text starts with, as one saved on Windows may. */
size_t utf8_mark_size(const char *text, size_t size);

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

/* For file names, which must stay distinct: a copy with U+FFFD and two hexadecimal digits for each
 * invalid byte. The caller frees it. */
char *utf8_escape(const char *name);

/* Undoes that, in place. It makes only bytes above 0x7F, so never a slash, a dot or a NUL. */
void utf8_unescape(char *name);

/* Overwrites each invalid byte with '?', for a buffer that cannot grow. */
void utf8_mask_invalid(char *text, size_t length);
