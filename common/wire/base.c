#include "common/wire/base.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

static void *checked(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xrealloc(void *memory, size_t size)
{
    return checked(realloc(memory, MAX(size, 1)));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return checked(strndup(text, length));
}

char *xvasprintf(size_t *length, const char *fmt, va_list args)
{
    char *text = NULL;
    int count = vasprintf(&text, fmt, args);

    *length = (size_t)count;
    return checked(count < 0 ? NULL : text);
}

char *xasprintf(const char *fmt, ...)
{
    size_t length;
    va_list args;

    va_start(args, fmt);
    char *text = xvasprintf(&length, fmt, args);
    va_end(args);
    return text;
}

void copy_text(char *destination, size_t size, const char *source)
{
    size_t length = strnlen(source, size - 1);

    memmove(destination, source, length);
    destination[length] = '\0';
}

bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);

    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

int64_t monotonic_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct timeval timeval_from_ms(int64_t ms)
{
    ms = MAX(ms, 0);
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}
