/* A string that grows. Start from {0}. */
#pragma once

#include <stddef.h>

struct text {
    char *bytes; /* NULL, or ended by a NUL that `length` does not count */
    size_t length, capacity;
};

void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add(struct text *text, const char *string);
void text_format(struct text *text, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* Adds it so that it stays text in an HTML element, or in an attribute in double quotes. */
void text_add_html(struct text *text, const char *string);

/* Adds about `limit` bytes at most: the head and the tail, and a note on what lay between. */
void text_add_abridged(struct text *text, const char *bytes, size_t length, size_t limit);

/* Adds a line break, unless the text is empty or ends with one. */
void text_end_line(struct text *text);

/* Turns each of these characters into a space. */
void text_blank_out(struct text *text, const char *characters);

/* Keeps the first `length` bytes. */
void text_cut(struct text *text, size_t length);

/* Never NULL; valid until the text changes. */
const char *text_string(const struct text *text);

/* Hands the string over to the caller, who frees it, and leaves the text empty. */
char *text_take(struct text *text);

void text_release(struct text *text);
#define scoped_text __attribute__((cleanup(text_release))) struct text
