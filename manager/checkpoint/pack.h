/* A pack is the file of pieces that one write added, each compressed and sealed by itself. Only
 * manifests know where they are. A piece never moves: one that is no longer needed becomes a hole.
 */
#pragma once

#include <zstd.h>

#include "manager/checkpoint/key.h"

enum { PIECE_MOST_BYTES = 1 << 20 };

/* As a manifest stores it. */
struct piece {
    unsigned char hash[HASH_SIZE];
    int64_t pack; /* its number: when it was begun, in microseconds since 1970 */
    int64_t offset;
    uint32_t stored_size, size; /* it is compressed, unless they differ by just SEAL_OVERHEAD */
};

struct pack {
    int64_t number, size;
    char *path; /* NULL while none is open */
    int fd;
};

/* One operation's use of a lineage's packs. Set the first two, and zero the rest. */
struct packs {
    const char *folder;
    const struct lineage_keys *keys;
    struct pack read, written;
    int64_t flushed; /* how much of `written` is on its way to the disk */
    unsigned char *sealed, *compressed;
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
};

/* The number in a pack's file name, or 0 for any other name. */
int64_t pack_number(const char *file_name);

/* Whether its pack is there and long enough. */
bool packs_reach(struct packs *packs, const struct piece *piece, struct error *err);
/* With NULL for `bytes`, it only checks that the piece is intact. */
bool packs_read(struct packs *packs, const struct piece *piece, void *bytes, struct error *err);

/* Appends to a pack of its own. `piece` brings its hash and size, and is told the rest. */
bool packs_write(struct packs *packs, const void *bytes, struct piece *piece, struct error *err);
bool packs_sync(struct packs *packs, struct error *err);

void packs_close(struct packs *packs);
