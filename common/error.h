/* Errors that gain context on the way up. One lives in its caller's frame: nothing to free. */
#pragma once

#include <stdbool.h>

/* The kind chooses the HTTP status, the API's error code and agentctl's exit code. */
enum error_kind {
    ERR_INVALID = 1,  /* the input is wrong */
    ERR_UNAUTHORIZED, /* no key, or not a valid one */
    ERR_FORBIDDEN,    /* a valid key that may not do this */
    ERR_NOT_FOUND,
    ERR_CONFLICT,    /* not possible in the present state */
    ERR_ENDED,       /* the session has ended */
    ERR_TOO_LARGE,   /* past a size limit */
    ERR_LIMIT,       /* refused by a quota or a full pool; may succeed later */
    ERR_UNSUPPORTED, /* ruled out by design */
    ERR_UNAVAILABLE, /* the engine, the store or a server cannot be used now */
    ERR_INTERNAL,
};

struct error {
    enum error_kind kind;
    int retry_after_s; /* 0 when no better advice is known */
    char text[768];    /* the cause and the fix; always valid UTF-8 */
};

/* Both return false, so reporting and returning are one statement. */
bool error_set(struct error *err, enum error_kind kind, const char *fmt, ...)
    __attribute__((format(printf, 3, 4)));
/* Puts "PREFIX: " before the text. */
bool error_prefix(struct error *err, const char *fmt, ...) __attribute__((format(printf, 2, 3)));

/* The kind as the API spells it, such as "not_found", and back. Unknown is ERR_INTERNAL. */
const char *error_code(enum error_kind kind);
enum error_kind error_kind_from_code(const char *code);
