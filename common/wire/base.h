/* What every program needs, the guest included: allocation that cannot fail, scope-bound cleanup
 * and the monotonic clock. Running out of memory aborts, so every input is bounded instead. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h> /* MIN and MAX */
#include <sys/time.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

void *xcalloc(size_t count, size_t size) __attribute__((malloc, returns_nonnull));
void *xrealloc(void *memory, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((malloc, returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((malloc, returns_nonnull));
char *xasprintf(const char *fmt, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

static inline char *xstrdup_or_null(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

/* `*length` counts any NUL that "%c" wrote. */
char *xvasprintf(size_t *length, const char *fmt, va_list args)
    __attribute__((format(printf, 2, 0), returns_nonnull));

/* Copies as much as fits and always ends the copy with a NUL. */
void copy_text(char *destination, size_t size, const char *source);

/* NULL equals nothing. */
static inline bool equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* Here NULL equals NULL. */
static inline bool same_text(const char *a, const char *b)
{
    return a == b || equal(a, b);
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool ends_with(const char *text, const char *suffix);

int64_t monotonic_ms(void);

/* A negative time counts as zero. */
struct timeval timeval_from_ms(int64_t ms);

/* Initialise at the declaration and return early; never jump past one with goto. */
static inline void memory_release(void *pointer)
{
    free(*(void **)pointer);
}
#define scoped_free __attribute__((cleanup(memory_release)))

static inline void fd_release(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
#define scoped_fd __attribute__((cleanup(fd_release))) int

/* <sys/queue.h>'s loop, but the body may remove and free `item`. */
#define TAILQ_FOREACH_REMOVING(item, next, head, link)                                             \
    for ((item) = TAILQ_FIRST(head); (item) && ((next) = TAILQ_NEXT(item, link), 1);               \
         (item) = (next))
