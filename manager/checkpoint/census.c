#include "manager/checkpoint/census.h"

#include <errno.h>
#include <fcntl.h>

#include "manager/checkpoint/disk.h"

static int extent_compare(const void *left, const void *right)
{
    const struct extent *a = left, *b = right;

    if (a->pack != b->pack)
        return a->pack < b->pack ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static bool extent_absorb(struct extent *extent, const struct extent *next)
{
    if (next->pack != extent->pack || next->start < extent->start || next->start > extent->end)
        return false;
    extent->end = MAX(extent->end, next->end);
    return true;
}

static void extents_merge(struct census *census)
{
    size_t last = 0;

    if (!census->count)
        return;
    qsort(census->extents, census->count, sizeof *census->extents, extent_compare);
    for (size_t i = 1; i < census->count; i++) {
        if (!extent_absorb(&census->extents[last], &census->extents[i]))
            census->extents[++last] = census->extents[i];
    }
    census->count = last + 1;
}

static void extent_add(struct census *census, struct extent extent)
{
    if (census->count && extent_absorb(&census->extents[census->count - 1], &extent))
        return;
    if (census->count == census->capacity) {
        extents_merge(census);
        census->capacity = MAX(census->capacity, 2 * census->count + 64);
        census->extents = xrealloc(census->extents, census->capacity * sizeof extent);
    }
    census->extents[census->count++] = extent;
}

/* The index of the first merged extent that is in `pack` or a later one. */
static size_t extents_find(const struct census *census, int64_t pack)
{
    size_t low = 0, high = census->count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (census->extents[middle].pack < pack)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A damaged manifest may be restored from a backup, and then needs only packs older than itself. */
static void census_spare(struct census *census, enum manifest_fault fault,
                         const struct stat *status)
{
    int64_t newest = fault == MANIFEST_DAMAGED ? (status->st_mtime + 1) * 1000000 : INT64_MAX;

    census->spared_packs = MAX(census->spared_packs, newest);
    census->is_unsure |= fault == MANIFEST_UNREADABLE;
}

static void census_count(struct census *census, const struct stat *status)
{
    census->manifests++;
    census->manifest_bytes += roundup(status->st_size, DISK_BLOCK);
}

void census_add(struct census *census, struct manifest *manifest)
{
    struct stat status = {0};
    struct piece piece;
    struct error err;

    fstat(manifest->fd, &status);
    census_count(census, &status);
    for (uint32_t i = 0; i < manifest->summary.count; i++) {
        if (!manifest_piece(manifest, i, &piece, &err)) {
            census_spare(census, err.kind == ERR_CONFLICT ? MANIFEST_DAMAGED : MANIFEST_UNREADABLE,
                         &status);
            return;
        }
        extent_add(census,
                   (struct extent){piece.pack, piece.offset, piece.offset + piece.stored_size});
    }
}

void census_add_folder(struct census *census, const char *folder, const struct lineage_keys *keys,
                       const char *except)
{
    scoped_folder *listing = opendir(folder);

    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        scoped_free char *name = manifest_name(file);
        enum manifest_fault fault;
        struct stat status = {0};
        struct error err;

        if (!name || equal(name, except))
            continue;
        struct manifest *manifest = manifest_open(folder, name, keys, &fault, &err);
        if (manifest) {
            census_add(census, manifest);
            manifest_close(manifest);
            continue;
        }
        if (fstatat(dirfd(listing), file, &status, 0) != 0)
            fault = MANIFEST_UNREADABLE;
        census_count(census, &status);
        census_spare(census, fault, &status);
    }
    if (!listing || errno)
        census_spare(census, MANIFEST_UNREADABLE, &(struct stat){0});
}

int64_t census_bytes(struct census *census, const char *folder)
{
    scoped_folder *listing = census->spared_packs ? opendir(folder) : NULL;
    int64_t bytes = census->manifest_bytes, pack = 0, counted = 0;
    struct stat status;

    extents_merge(census);
    for (size_t i = 0; i < census->count; i++) {
        const struct extent *extent = &census->extents[i];
        if (extent->pack <= census->spared_packs)
            continue;
        int64_t start = extent->start / DISK_BLOCK * DISK_BLOCK;
        if (extent->pack == pack)
            start = MAX(start, counted);
        pack = extent->pack;
        counted = roundup(extent->end, DISK_BLOCK);
        bytes += counted - start;
    }
    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        int64_t number = pack_number(file);
        if (listing && number && number <= census->spared_packs &&
            fstatat(dirfd(listing), file, &status, 0) == 0)
            bytes += disk_bytes(&status);
    }
    return bytes;
}

/* Most gaps are holes already, and to punch one again would write to the disk. */
static bool gap_is_empty(int fd, int64_t start, int64_t end)
{
    unsigned char bytes[DISK_BLOCK];

    for (int64_t at = lseek(fd, start, SEEK_DATA); at >= 0 && at < end;) {
        ssize_t count = pread(fd, bytes, (size_t)MIN(end - at, DISK_BLOCK - at % DISK_BLOCK), at);
        if (count <= 0 || !sodium_is_zero(bytes, (size_t)count))
            return false;
        at = lseek(fd, at + count, SEEK_DATA);
    }
    return true;
}

/* A block that two dead pieces shared is freed with the second, as the gap then spans both. */
static void pack_thin(struct census *census, int folder_fd, const char *file, size_t first)
{
    scoped_fd fd = openat(folder_fd, file, O_RDWR | O_CLOEXEC);
    int64_t pack = census->extents[first].pack, end = 0;
    bool is_thin = fd >= 0;

    for (size_t i = first; i < census->count && census->extents[i].pack == pack; i++) {
        int64_t start = census->extents[i].start;
        if (start > end && !gap_is_empty(fd, end, start) &&
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, end, start - end) != 0)
            is_thin &= errno == EOPNOTSUPP;
        end = census->extents[i].end;
    }
    if (lseek(fd, 0, SEEK_END) > end)
        is_thin &= ftruncate(fd, end) == 0;
    census->is_unsure |= !is_thin;
}

void census_enforce(struct census *census, const char *folder)
{
    scoped_folder *listing = opendir(folder);

    extents_merge(census);
    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        int64_t number = pack_number(file);
        size_t first = extents_find(census, number);
        bool is_known_pack = number > census->spared_packs;

        if (is_known_pack && first < census->count && census->extents[first].pack == number)
            pack_thin(census, dirfd(listing), file, first);
        else if (is_known_pack || ends_with(file, DRAFT_SUFFIX))
            census->is_unsure |= unlinkat(dirfd(listing), file, 0) != 0;
    }
    census->is_unsure |= !listing || errno;
}

void census_clear(struct census *census)
{
    free(census->extents);
    *census = (struct census){0};
}
