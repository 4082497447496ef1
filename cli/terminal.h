/* Everything that agentctl shows goes through here, so that no control character from a model, a
 * sandbox or a server reaches the terminal. */
#pragma once

#include <stdio.h>

#include "clients/c/save.h"
#include "clients/c/text.h"

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_ITALIC,
    STYLE_ACCENT,
    STYLE_GOOD,
    STYLE_WARN,
    STYLE_BAD,
};

/* Whether the stream is a terminal that can move its cursor. */
bool terminal_is_live(FILE *stream);

int terminal_columns(FILE *stream);
int terminal_rows(FILE *stream);

/* The escape sequence, or "" for a pipe and under NO_COLOR. STYLE_PLAIN undoes the others. */
const char *terminal_style(FILE *stream, enum style style);

/* Adds the text without escape sequences, and with U+FFFD for any other control character but
 * tab and line feed. A carriage return becomes a line feed. */
void terminal_clean(struct text *clean, const char *bytes, size_t length);

/* Clean text on one line, of at most `columns` columns. The caller frees it. */
char *terminal_fit(const char *text, int columns);

/* The columns that clean text takes. Our own style sequences take none. */
int terminal_width(const char *text, size_t length);

/* Cleans what it prints. */
void terminal_print(FILE *stream, enum style style, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));

void terminal_notice(const char *text);

/* A program's output: cleaned for a terminal, and unchanged for a pipe or a file. */
void terminal_relay(FILE *stream, const char *bytes, size_t length);

void terminal_json(const json_t *value);

/* Draws the chart on standard error, if that is a terminal with kitty's or iTerm2's protocol. */
void terminal_draw(const struct chart *chart);

/* A line on standard error that the next output replaces. Only a live terminal shows it. */
void status_show(const char *text);
void status_progress(const char *name, int64_t done, int64_t total);
void status_clear(void);
