/* Where images come from: a folder of archives, or else this host's Docker. Each function blocks.
 */
#pragma once

#include "manager/engine/oci/saved_image.h"

struct image_source {
    const char *archives; /* NULL for Docker */
    const char *scratch;  /* a folder with room for Docker's copy */
    const atomic_bool *gives_up;
};

struct image_offer {
    char id[80];
    int archive;              /* -1 until it is fetched */
    struct saved_image saved; /* from then on */
};

/* What that name means now. The caller clears `offer`, even after a failure. */
bool image_offer_find(const struct image_source *source, const char *name,
                      struct image_offer *offer, struct error *err);
bool image_offer_fetch(const struct image_source *source, struct image_offer *offer,
                       struct error *err);
void image_offer_clear(struct image_offer *offer);
