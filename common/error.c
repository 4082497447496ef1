#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/wire/utf8.h"

static const char *const codes[] = {
    [ERR_INVALID] = "invalid_request", [ERR_UNAUTHORIZED] = "unauthorized",
    [ERR_FORBIDDEN] = "forbidden",     [ERR_NOT_FOUND] = "not_found",
    [ERR_CONFLICT] = "conflict",       [ERR_ENDED] = "session_ended",
    [ERR_TOO_LARGE] = "too_large",     [ERR_LIMIT] = "limit_reached",
    [ERR_UNSUPPORTED] = "unsupported", [ERR_UNAVAILABLE] = "unavailable",
    [ERR_INTERNAL] = "internal",
};

bool error_set(struct error *err, enum error_kind kind, const char *fmt, ...)
{
    char text[sizeof err->text]; /* an argument may point into err */
    va_list args;

    va_start(args, fmt);
    vsnprintf(text, sizeof text, fmt, args);
    va_end(args);
    utf8_mask_invalid(text, strlen(text));
    err->kind = kind;
    err->retry_after_s = 0;
    memcpy(err->text, text, strlen(text) + 1);
    return false;
}

bool error_prefix(struct error *err, const char *fmt, ...)
{
    char prefix[sizeof err->text];
    int retry_after_s = err->retry_after_s;
    va_list args;

    va_start(args, fmt);
    vsnprintf(prefix, sizeof prefix, fmt, args);
    va_end(args);
    error_set(err, err->kind, "%s: %s", prefix, err->text);
    err->retry_after_s = retry_after_s;
    return false;
}

const char *error_code(enum error_kind kind)
{
    return codes[kind >= ERR_INVALID && kind <= ERR_INTERNAL ? kind : ERR_INTERNAL];
}

enum error_kind error_kind_from_code(const char *code)
{
    for (enum error_kind kind = ERR_INVALID; code && kind < ERR_INTERNAL; kind++) {
        if (strcmp(code, codes[kind]) == 0)
            return kind;
    }
    return ERR_INTERNAL;
}
