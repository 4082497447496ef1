/* An image in a file that `docker save` wrote. Each function blocks, and moves `archive`'s offset.
 */
#pragma once

#include <stdatomic.h>

#include "common/error.h"
#include "common/json.h"

struct saved_image {
    int archive;      /* borrowed */
    char id[80];      /* "sha256:" and the digest of its configuration */
    json_t *settings; /* that configuration's Env, Entrypoint and so on */
    json_t *layers;   /* their names in the archive, lowest first */
};

/* ERR_NOT_FOUND if it has no image of that `name`. NULL takes its first. */
bool saved_image_find(int archive, const char *name, struct saved_image *image, struct error *err);
void saved_image_clear(struct saved_image *image); /* accepts one that is all zero */

/* Into an empty folder. It fails soon after `gives_up` is set. */
bool saved_image_unpack(const struct saved_image *image, int root, const atomic_bool *gives_up,
                        struct error *err);
