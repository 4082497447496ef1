#include "clients/c/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/wire/base.h"
#include "common/wire/utf8.h"

static char *text_reserve(struct text *text, size_t more)
{
    if (!text->bytes || text->length + more >= text->capacity) {
        text->capacity = (text->length + more) * 3 / 2 + 64;
        text->bytes = xrealloc(text->bytes, text->capacity);
    }
    return text->bytes + text->length;
}

void text_add_bytes(struct text *text, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    memcpy(text_reserve(text, length), bytes, length);
    text->length += length;
    text->bytes[text->length] = '\0';
}

void text_add(struct text *text, const char *string)
{
    text_add_bytes(text, string, strlen(string));
}

void text_format(struct text *text, const char *fmt, ...)
{
    size_t length;
    va_list args;

    va_start(args, fmt);
    scoped_free char *formatted = xvasprintf(&length, fmt, args);
    va_end(args);
    text_add_bytes(text, formatted, length);
}

void text_add_abridged(struct text *text, const char *bytes, size_t length, size_t limit)
{
    if (length <= limit) {
        text_add_bytes(text, bytes, length);
        return;
    }
    size_t head = limit * 2 / 3, tail = length - (limit - head);

    head -= utf8_unfinished_suffix(bytes, head);
    tail -= utf8_unfinished_suffix(bytes, tail);
    text_add_bytes(text, bytes, head);
    text_format(text, "\n[... %zu bytes left out ...]\n", tail - head);
    text_add_bytes(text, bytes + tail, length - tail);
}

void text_end_line(struct text *text)
{
    if (text->length > 0 && text->bytes[text->length - 1] != '\n')
        text_add(text, "\n");
}

void text_blank_out(struct text *text, const char *characters)
{
    for (size_t i = 0; i < text->length; i++) {
        if (text->bytes[i] && strchr(characters, text->bytes[i]))
            text->bytes[i] = ' ';
    }
}

void text_cut(struct text *text, size_t length)
{
    if (length >= text->length)
        return;
    text->length = length;
    text->bytes[length] = '\0';
}

const char *text_string(const struct text *text)
{
    return text->bytes ? text->bytes : "";
}

char *text_take(struct text *text)
{
    char *string = text->bytes ? text->bytes : xstrdup("");

    *text = (struct text){0};
    return string;
}

void text_release(struct text *text)
{
    free(text->bytes);
    *text = (struct text){0};
}

void text_add_html(struct text *text, const char *string)
{
    for (size_t plain; *string; string += plain + (string[plain] != '\0')) {
        plain = strcspn(string, "<>&\"");
        text_add_bytes(text, string, plain);
        if (string[plain])
            text_format(text, "&#%d;", string[plain]);
    }
}
