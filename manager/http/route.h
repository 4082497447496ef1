/* Matching paths to patterns, and percent-decoding. Nothing here needs a connection. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MOST_PARAMETERS = 4 };

struct parameters {
    size_t count;
    struct {
        char *name, *value;
    } items[MOST_PARAMETERS];
};

enum route_match { ROUTE_DIFFERS, ROUTE_MATCHES, ROUTE_UNDECODABLE };

/* Splits `path` at its slashes first and decodes afterwards, so that %2F is no separator. On
 * ROUTE_MATCHES, the caller clears `parameters`. */
enum route_match route_match(const char *pattern, const char *path, struct parameters *parameters);

void parameters_clear(struct parameters *parameters);

/* The caller frees it. NULL for a broken escape, a NUL, or text that is not UTF-8. */
char *percent_decode(const char *text, size_t length);
