#include "manager/checkpoint/manifest.h"

#include <errno.h>
#include <fcntl.h>

#include "common/tokens.h"
#include "manager/checkpoint/disk.h"

/* Every version starts so. The checksum tells damage from another key or version. */
struct preamble {
    char magic[8];
    uint32_t version;
    unsigned char key_id[KEY_ID_SIZE], checksum[HASH_SIZE];
};

struct head {
    struct preamble preamble;
    unsigned char summary[sizeof(struct manifest_summary) + SEAL_OVERHEAD];
};

enum { SEALED_BLOCK = MANIFEST_BLOCK_PIECES * sizeof(struct piece) + SEAL_OVERHEAD };

_Static_assert(sizeof(struct head) == 136 && sizeof(struct piece) == 40, "the stored format");

/* What a sealed part is bound to, so that it opens nowhere else. */
struct binding {
    unsigned char hash[HASH_SIZE];
};

static struct binding summary_binding(const char *name)
{
    scoped_free char *subject = xasprintf("summary/%s", name);
    struct binding binding;

    crypto_generichash(binding.hash, HASH_SIZE, (unsigned char *)subject, strlen(subject), NULL, 0);
    return binding;
}

static struct binding block_binding(const struct manifest *manifest, uint32_t index)
{
    struct binding binding;

    crypto_generichash(binding.hash, HASH_SIZE, (unsigned char *)&index, sizeof index,
                       (const unsigned char *)manifest->summary.id, CHECKPOINT_ID_DIGITS);
    return binding;
}

static struct preamble preamble_make(uint32_t version, const unsigned char *key_id)
{
    struct preamble preamble = {.magic = "paddock", .version = version};

    memcpy(preamble.key_id, key_id, KEY_ID_SIZE);
    crypto_generichash(preamble.checksum, HASH_SIZE, (unsigned char *)&preamble,
                       offsetof(struct preamble, checksum), NULL, 0);
    return preamble;
}

static int64_t block_offset(uint32_t index)
{
    return (int64_t)sizeof(struct head) + (int64_t)index * SEALED_BLOCK;
}

static size_t block_size(const struct manifest *manifest, uint32_t index)
{
    return MIN(manifest->summary.count - index * MANIFEST_BLOCK_PIECES, MANIFEST_BLOCK_PIECES) *
           sizeof(struct piece);
}

/* Takes `path`. */
static struct manifest *manifest_new(char *path, int flags, const struct lineage_keys *keys,
                                     struct error *err)
{
    int fd = open(path, flags | O_CLOEXEC, 0600);

    if (fd < 0) {
        if (errno == ENOENT && flags == O_RDONLY)
            error_set(err, ERR_NOT_FOUND, "%s is missing", path);
        else
            disk_failed(err, "open", path);
        free(path);
        return NULL;
    }
    struct manifest *manifest = xcalloc(1, sizeof *manifest);
    *manifest = (struct manifest){.path = path, .fd = fd, .keys = keys, .block_index = -1};
    return manifest;
}

/* Changes `fault` only for one that is worse than damage. */
static bool head_read(struct manifest *manifest, const char *name, enum manifest_fault *fault,
                      struct error *err)
{
    struct head head;

    if (!disk_read(manifest->fd, manifest->path, &head.preamble, sizeof head.preamble, 0, err))
        return false;
    struct preamble expected = preamble_make(head.preamble.version, head.preamble.key_id);
    if (memcmp(&expected, &head.preamble, sizeof expected) != 0)
        return disk_damaged(err, manifest->path, "is not as it was written");
    if (expected.version > MANIFEST_VERSION) {
        *fault = MANIFEST_NEWER;
        return error_set(err, ERR_CONFLICT,
                         "%s has format %u, and this paddockd reads up to %d; upgrade Paddock",
                         manifest->path, expected.version, MANIFEST_VERSION);
    }
    if (manifest->keys->is_missing ||
        memcmp(expected.key_id, manifest->keys->id, KEY_ID_SIZE) != 0) {
        *fault = MANIFEST_OTHER_KEY;
        return keys_differ(manifest->keys, manifest->path, err);
    }
    if (!disk_read(manifest->fd, manifest->path, head.summary, sizeof head.summary,
                   sizeof head.preamble, err))
        return false;
    return keys_unseal(manifest->keys, summary_binding(name).hash, head.summary,
                       sizeof manifest->summary, &manifest->summary) ||
           disk_damaged(err, manifest->path, "is not as it was written, or belongs elsewhere");
}

struct manifest *manifest_open(const char *folder, const char *name,
                               const struct lineage_keys *keys, enum manifest_fault *fault,
                               struct error *err)
{
    struct manifest *manifest = manifest_new(manifest_path(folder, name), O_RDONLY, keys, err);
    enum manifest_fault found = MANIFEST_DAMAGED;

    if (manifest && head_read(manifest, name, &found, err))
        return manifest;
    if (fault)
        *fault = err->kind == ERR_CONFLICT ? found : MANIFEST_UNREADABLE;
    manifest_close(manifest);
    return NULL;
}

static bool block_read(struct manifest *manifest, uint32_t index, struct error *err)
{
    unsigned char sealed[SEALED_BLOCK];
    size_t size = block_size(manifest, index);

    manifest->block_index = -1;
    if (!disk_read(manifest->fd, manifest->path, sealed, size + SEAL_OVERHEAD, block_offset(index),
                   err))
        return false;
    if (!keys_unseal(manifest->keys, block_binding(manifest, index).hash, sealed, size,
                     manifest->block))
        return disk_damaged(err, manifest->path, "is not as it was written");
    manifest->block_index = index;
    return true;
}

bool manifest_piece(struct manifest *manifest, uint32_t index, struct piece *piece,
                    struct error *err)
{
    uint32_t block_index = index / MANIFEST_BLOCK_PIECES;

    if (manifest->block_index != block_index && !block_read(manifest, block_index, err))
        return false;
    *piece = manifest->block[index % MANIFEST_BLOCK_PIECES];
    return true;
}

struct checkpoint_facts manifest_facts(const struct manifest *manifest)
{
    struct checkpoint_facts facts = {.saved_ms = manifest->summary.saved_ms,
                                     .size = manifest->summary.size};

    memcpy(facts.id, manifest->summary.id, CHECKPOINT_ID_DIGITS);
    return facts;
}

struct manifest *manifest_begin(const char *folder, const struct lineage_keys *keys,
                                struct error *err)
{
    struct token id = token_random(CHECKPOINT_ID_DIGITS);
    struct manifest *manifest = manifest_new(xasprintf("%s/%s" DRAFT_SUFFIX, folder, id.text),
                                             O_RDWR | O_CREAT | O_EXCL, keys, err);

    if (manifest)
        memcpy(manifest->summary.id, id.text, CHECKPOINT_ID_DIGITS);
    return manifest;
}

static bool last_block_write(struct manifest *manifest, struct error *err)
{
    unsigned char sealed[SEALED_BLOCK];
    uint32_t index = (manifest->summary.count - 1) / MANIFEST_BLOCK_PIECES;
    size_t size = block_size(manifest, index);

    keys_seal(manifest->keys, block_binding(manifest, index).hash, manifest->block, size, sealed);
    return disk_write(manifest->fd, manifest->path, sealed, size + SEAL_OVERHEAD,
                      block_offset(index), err);
}

bool manifest_add(struct manifest *manifest, const struct piece *piece, struct error *err)
{
    manifest->block[manifest->summary.count++ % MANIFEST_BLOCK_PIECES] = *piece;
    manifest->summary.size += piece->size;
    return manifest->summary.count % MANIFEST_BLOCK_PIECES || last_block_write(manifest, err);
}

bool manifest_finish(struct manifest *manifest, const char *name, struct error *err)
{
    struct head head = {.preamble = preamble_make(MANIFEST_VERSION, manifest->keys->id)};

    if (manifest->summary.count % MANIFEST_BLOCK_PIECES && !last_block_write(manifest, err))
        return false;
    keys_seal(manifest->keys, summary_binding(name).hash, &manifest->summary,
              sizeof manifest->summary, head.summary);
    return disk_write(manifest->fd, manifest->path, &head, sizeof head, 0, err) &&
           (fsync(manifest->fd) == 0 || disk_failed(err, "sync", manifest->path));
}

void manifest_close(struct manifest *manifest)
{
    if (!manifest)
        return;
    close(manifest->fd);
    free(manifest->path);
    free(manifest);
}

char *manifest_path(const char *folder, const char *name)
{
    return xasprintf("%s/%s" MANIFEST_SUFFIX, folder, name);
}

char *manifest_name(const char *file_name)
{
    return ends_with(file_name, MANIFEST_SUFFIX)
               ? xstrndup(file_name, strlen(file_name) - strlen(MANIFEST_SUFFIX))
               : NULL;
}
