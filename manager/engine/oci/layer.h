/* Putting one layer of an image into a folder. Linux resolves every path as if that folder were the
 * root, so no name and no link can lead out of it. Devices and FIFOs are left out, and so are
 * setuid bits and extended attributes: no sandbox could use them. */
#pragma once

#include <archive.h>

#include "common/error.h"

/* The layer is read once for each, in this order. */
enum layer_pass {
    LAYER_REMOVALS, /* of what earlier layers put there */
    LAYER_ENTRIES,
    LAYER_FOLDER_TIMES, /* which adding entries has changed */
    LAYER_PASSES,
};

bool layer_apply(struct archive *layer, enum layer_pass pass, int root, struct error *err);
