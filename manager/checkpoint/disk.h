/* The vault's blocking calls on files and folders, and the words for their failures. */
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include "common/error.h"
#include "common/wire/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "structs are stored as they are");

enum { DISK_BLOCK = 4096 };

/* Both return false. The first explains errno; `verb` is such as "write". */
bool disk_failed(struct error *err, const char *verb, const char *path);
bool disk_damaged(struct error *err, const char *path, const char *how);

/* All of it, or an error. A file that ends early is damaged. */
bool disk_read(int fd, const char *path, void *bytes, size_t size, int64_t offset,
               struct error *err);
bool disk_write(int fd, const char *path, const void *bytes, size_t size, int64_t offset,
                struct error *err);

bool disk_sync_folder(const char *path, struct error *err);

/* Fails unless `floor` bytes would still be free after `size` more. */
bool disk_has_room(const char *folder, int64_t size, int64_t floor, struct error *err);

static inline int64_t disk_bytes(const struct stat *status)
{
    return (int64_t)status->st_blocks * 512;
}

/* The next name but "." and "..", or NULL. `folder` may be NULL. At the end errno is 0, unless
 * the listing failed. */
const char *folder_next(DIR *folder);

static inline void folder_release(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}
#define scoped_folder __attribute__((cleanup(folder_release))) DIR
