#include "manager/checkpoint/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

#include "common/units.h"
#include "manager/checkpoint/disk.h"

enum { COMPRESSION_LEVEL = 1, FLUSH_BYTES = 8 << 20 };

int64_t pack_number(const char *file_name)
{
    char *end;
    int64_t number = strtoll(file_name, &end, 10);

    return equal(end, ".pack") ? number : 0;
}

static void pack_close(struct pack *pack)
{
    if (pack->path)
        close(pack->fd);
    free(pack->path);
    *pack = (struct pack){0};
}

/* Leaves errno as it failed. */
static bool pack_open(struct pack *pack, const char *folder, int64_t number, int flags,
                      struct error *err)
{
    scoped_free char *path = xasprintf("%s/%" PRId64 ".pack", folder, number);

    pack_close(pack);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == ENOENT && flags == O_RDONLY ? disk_damaged(err, path, "is missing")
                                                    : disk_failed(err, "open", path);
    *pack = (struct pack){
        .number = number, .size = lseek(fd, 0, SEEK_END), .path = xstrdup(path), .fd = fd};
    return true;
}

static void buffers_make(struct packs *packs)
{
    if (packs->sealed)
        return;
    packs->sealed = xrealloc(NULL, PIECE_MOST_BYTES + SEAL_OVERHEAD);
    packs->compressed = xrealloc(NULL, PIECE_MOST_BYTES);
}

bool packs_reach(struct packs *packs, const struct piece *piece, struct error *err)
{
    if (packs->read.number != piece->pack &&
        !pack_open(&packs->read, packs->folder, piece->pack, O_RDONLY, err))
        return false;
    return piece->offset + piece->stored_size <= packs->read.size ||
           disk_damaged(err, packs->read.path, "is cut short");
}

bool packs_read(struct packs *packs, const struct piece *piece, void *bytes, struct error *err)
{
    const struct pack *pack = &packs->read;
    size_t size = piece->stored_size - SEAL_OVERHEAD;
    bool decompresses = bytes && size != piece->size;

    buffers_make(packs);
    if (!packs_reach(packs, piece, err) ||
        !disk_read(pack->fd, pack->path, packs->sealed, piece->stored_size, piece->offset, err))
        return false;
    if (!keys_unseal(packs->keys, piece->hash, packs->sealed, size,
                     bytes && !decompresses ? bytes : packs->compressed))
        return disk_damaged(err, pack->path, "is not as it was written");
    if (!decompresses)
        return true;
    if (!packs->decompressor)
        packs->decompressor = ZSTD_createDCtx();
    return ZSTD_decompressDCtx(packs->decompressor, bytes, piece->size, packs->compressed, size) ==
               piece->size ||
           disk_damaged(err, pack->path, "does not decompress");
}

static bool pack_begin(struct packs *packs, struct error *err)
{
    int64_t number = wall_ms() * 1000;

    while (!pack_open(&packs->written, packs->folder, number++, O_WRONLY | O_CREAT | O_EXCL, err)) {
        if (errno != EEXIST)
            return false;
    }
    packs->compressor = ZSTD_createCCtx();
    buffers_make(packs);
    return true;
}

/* Keeps the disk abreast of the writing, so that the last sync is short, as are other programs'. */
static bool pack_flush(struct packs *packs, struct error *err)
{
    const struct pack *pack = &packs->written;

    if (pack->size - packs->flushed < FLUSH_BYTES)
        return true;
    packs->flushed = pack->size;
    /* A failure to write is told only once, so the last sync would not see it. */
    return sync_file_range(pack->fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) ==
               0 ||
           errno == ENOSYS || disk_failed(err, "write", pack->path);
}

bool packs_write(struct packs *packs, const void *bytes, struct piece *piece, struct error *err)
{
    struct pack *pack = &packs->written;

    if (!pack->path && !pack_begin(packs, err))
        return false;
    /* To save less than an eighth is not worth a slower wake. */
    size_t size = ZSTD_compressCCtx(packs->compressor, packs->compressed, piece->size * 7 / 8,
                                    bytes, piece->size, COMPRESSION_LEVEL);
    bool is_compressed = !ZSTD_isError(size);
    if (!is_compressed)
        size = piece->size;
    keys_seal(packs->keys, piece->hash, is_compressed ? packs->compressed : bytes, size,
              packs->sealed);
    piece->pack = pack->number;
    piece->offset = pack->size;
    piece->stored_size = (uint32_t)size + SEAL_OVERHEAD;
    pack->size += piece->stored_size;
    return disk_write(pack->fd, pack->path, packs->sealed, piece->stored_size, piece->offset,
                      err) &&
           pack_flush(packs, err);
}

bool packs_sync(struct packs *packs, struct error *err)
{
    const struct pack *pack = &packs->written;

    if (!pack->path)
        return true;
    return fsync(pack->fd) == 0 ? disk_sync_folder(packs->folder, err)
                                : disk_failed(err, "sync", pack->path);
}

void packs_close(struct packs *packs)
{
    pack_close(&packs->read);
    pack_close(&packs->written);
    free(packs->sealed);
    free(packs->compressed);
    ZSTD_freeCCtx(packs->compressor);
    ZSTD_freeDCtx(packs->decompressor);
    *packs = (struct packs){0};
}
