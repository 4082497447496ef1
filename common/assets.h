/* The files of a page, compiled in by paddock_embed_page(), and how each must be served. */
#pragma once

#include <stddef.h>

/* A table of them ends with a row that has no name. */
struct asset {
    const char *name, *bytes;
    const size_t *size;
};

/* NULL if there is none. */
const struct asset *asset_find(const struct asset *table, const char *name);

const char *asset_type(const struct asset *asset);
const char *asset_policy(const struct asset *asset); /* its Content-Security-Policy */
