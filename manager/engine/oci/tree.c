/* nftw() fails on a path longer than PATH_MAX, which a sandbox can make, and fts changes the whole
 * process's folder. This holds one descriptor, and no path. */
#include "manager/engine/oci/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>

#include "common/wire/base.h"

static DIR *folder_open(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? NULL : fdopendir(fd);
}

static bool leaf_remove(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 ||
           (errno == EISDIR && unlinkat(parent, name, AT_REMOVEDIR) == 0) || errno == ENOENT;
}

/* Returns the first entry that stays, with errno set; or NULL once the folder is empty. */
static const char *leaves_remove(DIR *folder)
{
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        const char *name = entry->d_name;
        if (!equal(name, ".") && !equal(name, "..") && !leaf_remove(dirfd(folder), name))
            return name;
    }
    return NULL;
}

bool tree_empty(int parent, const char *name)
{
    DIR *folder = folder_open(parent, name);

    for (size_t depth = 0; folder;) {
        const char *stays = leaves_remove(folder);
        bool is_done = !stays && depth == 0, is_stuck = stays && errno != ENOTEMPTY;
        DIR *next = is_done || is_stuck ? NULL : folder_open(dirfd(folder), stays ? stays : "..");
        int cause = errno;

        depth = stays ? depth + 1 : depth - 1;
        closedir(folder);
        if (is_done)
            return true;
        errno = cause;
        folder = next;
    }
    return false;
}

bool tree_remove(int parent, const char *name)
{
    return leaf_remove(parent, name) ||
           (errno == ENOTEMPTY && tree_empty(parent, name) && leaf_remove(parent, name));
}
