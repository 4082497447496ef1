/* Which parts of a lineage's packs its manifests need; and so what it takes, and what can go. */
#pragma once

#include "manager/checkpoint/manifest.h"

struct extent {
    int64_t pack, start, end;
};

/* Starts zeroed. */
struct census {
    struct extent *extents;
    size_t count, capacity;
    size_t manifests;
    int64_t manifest_bytes;
    int64_t spared_packs; /* those up to this number may serve a manifest that cannot be read */
    bool is_unsure;       /* the host failed us, so another try may find more to free */
};

/* Every manifest in the folder but that of `except`, which may be NULL. */
void census_add_folder(struct census *census, const char *folder, const struct lineage_keys *keys,
                       const char *except);
void census_add(struct census *census, struct manifest *manifest);

/* What the folder would take on the disk after census_enforce(). */
int64_t census_bytes(struct census *census, const char *folder);

/* Frees all that nothing needs, drafts too. */
void census_enforce(struct census *census, const char *folder);

void census_clear(struct census *census);
