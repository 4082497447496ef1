/* NAME.manifest lists a checkpoint's pieces (docs/storage.md). It is read and written a block at a
 * time, so a long one takes no more memory than a short one. */
#pragma once

#include <sys/queue.h>

#include "manager/checkpoint/checkpoint.h"
#include "manager/checkpoint/pack.h"

#define MANIFEST_SUFFIX ".manifest"
#define DRAFT_SUFFIX ".draft"

enum { MANIFEST_VERSION = 1, MANIFEST_BLOCK_PIECES = 128 };

enum manifest_fault {
    MANIFEST_UNREADABLE, /* absent, or the host failed us */
    MANIFEST_DAMAGED,
    MANIFEST_OTHER_KEY,
    MANIFEST_NEWER,
};

/* As it is stored. */
struct manifest_summary {
    char id[CHECKPOINT_ID_DIGITS];
    int64_t saved_ms, size;
    uint32_t count;
    uint32_t next_check; /* the piece at which the next write resumes checking them */
};

struct manifest {
    char *path;
    int fd;
    const struct lineage_keys *keys;
    struct manifest_summary summary;
    int64_t block_index; /* of `block`, or -1 */
    struct piece block[MANIFEST_BLOCK_PIECES];
    LIST_ENTRY(manifest) link;
};

/* `fault` may be NULL. An absent one is an ERR_NOT_FOUND. */
struct manifest *manifest_open(const char *folder, const char *name,
                               const struct lineage_keys *keys, enum manifest_fault *fault,
                               struct error *err);
bool manifest_piece(struct manifest *manifest, uint32_t index, struct piece *piece,
                    struct error *err);
struct checkpoint_facts manifest_facts(const struct manifest *manifest);

/* A new one is a draft until it is renamed. Once finished it is synced, and can be read. */
struct manifest *manifest_begin(const char *folder, const struct lineage_keys *keys,
                                struct error *err);
bool manifest_add(struct manifest *manifest, const struct piece *piece, struct error *err);
bool manifest_finish(struct manifest *manifest, const char *name, struct error *err);

/* Takes NULL too. */
void manifest_close(struct manifest *manifest);

char *manifest_path(const char *folder, const char *name);
/* The checkpoint's name in a manifest's file name, or NULL for any other file. */
char *manifest_name(const char *file_name);
