#include "manager/engine/oci/layer.h"

#include <archive_entry.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/wire/base.h"
#include "manager/engine/oci/tree.h"

#define REMOVAL_PREFIX ".wh."
#define REMOVAL_OF_ALL ".wh..wh..opq"

/* A path as its folder and its last name, which every call below takes without following it. */
struct place {
    char *folder;
    const char *name; /* within `folder`'s memory; empty for the root */
};

static void place_release(struct place *place)
{
    free(place->folder);
}
#define scoped_place __attribute__((cleanup(place_release))) struct place

static struct place place_of(const char *path)
{
    struct place place = {.folder = xasprintf("./%s", path)};
    size_t length = strlen(place.folder);

    while (length > strlen("./") && place.folder[length - 1] == '/')
        place.folder[--length] = '\0';
    char *slash = strrchr(place.folder, '/');
    *slash = '\0';
    place.name = equal(slash + 1, ".") ? "" : slash + 1;
    return place;
}

static bool climbs(const char *path)
{
    scoped_free char *enclosed = xasprintf("/%s/", path);

    return strstr(enclosed, "/../") != NULL;
}

/* Linux gives up with EAGAIN if anything on the host was renamed or mounted meanwhile. */
static int folder_open(int root, const char *path, uint64_t more_rules)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | more_rules};
    int fd;

    do
        fd = (int)syscall(SYS_openat2, root, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    return fd;
}

/* A layer need not list the folders above an entry. */
static int folder_reach(int root, const char *path)
{
    int fd = folder_open(root, path, 0);

    if (fd >= 0 || errno != ENOENT)
        return fd;
    scoped_place place = place_of(path + strlen("./"));
    scoped_fd parent = folder_reach(root, place.folder);
    return parent >= 0 && mkdirat(parent, place.name, 0755) == 0 &&
                   fchmodat(parent, place.name, 0755, 0) == 0
               ? folder_open(root, path, 0)
               : -1;
}

/* Not through a link, which this layer is about to replace with a folder. */
static bool removal_apply(int root, const struct place *place)
{
    const char *hidden = place->name + strlen(REMOVAL_PREFIX);
    scoped_fd folder = folder_open(root, place->folder, RESOLVE_NO_SYMLINKS);

    if (!*hidden || equal(hidden, ".") || equal(hidden, "..")) {
        errno = EINVAL;
        return false;
    }
    if (folder < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    return equal(place->name, REMOVAL_OF_ALL) ? tree_empty(folder, ".")
                                              : tree_remove(folder, hidden);
}

static bool time_set(int folder, const char *name, struct archive_entry *entry)
{
    struct timespec time = {archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};

    return utimensat(folder, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool attributes_set(int folder, const char *name, struct archive_entry *entry)
{
    mode_t mode = archive_entry_perm(entry) & ~(mode_t)(S_ISUID | S_ISGID);

    return fchownat(folder, name, (uid_t)archive_entry_uid(entry), (gid_t)archive_entry_gid(entry),
                    AT_SYMLINK_NOFOLLOW) == 0 &&
           (archive_entry_filetype(entry) == AE_IFLNK || fchmodat(folder, name, mode, 0) == 0) &&
           time_set(folder, name, entry);
}

static bool file_make(struct archive *layer, int folder, const char *name)
{
    scoped_fd file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (file < 0)
        return false;
    if (archive_read_data_into_fd(layer, file) == ARCHIVE_OK)
        return true;
    errno = archive_errno(layer) > 0 ? archive_errno(layer) : EIO;
    return false;
}

static bool hard_link_make(int root, const char *target, int folder, const char *name)
{
    scoped_place place = place_of(target);
    scoped_fd source = folder_open(root, place.folder, 0);

    return source >= 0 && linkat(source, place.name, folder, name, 0) == 0;
}

static bool is_folder(int folder, const char *name)
{
    struct stat status;

    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISDIR(status.st_mode);
}

static bool entry_make(struct archive *layer, struct archive_entry *entry, int root,
                       const struct place *place)
{
    const char *name = place->name, *target = archive_entry_hardlink(entry);
    mode_t type = archive_entry_filetype(entry);
    scoped_fd folder = folder_reach(root, place->folder);

    if (folder < 0)
        return false;
    if (type == AE_IFDIR && is_folder(folder, name))
        return attributes_set(folder, name, entry);
    if (!tree_remove(folder, name))
        return false;
    if (target)
        return hard_link_make(root, target, folder, name);
    if (type == AE_IFDIR)
        return mkdirat(folder, name, 0700) == 0 && attributes_set(folder, name, entry);
    if (type == AE_IFLNK) {
        const char *text = archive_entry_symlink(entry);
        return symlinkat(text ? text : "", folder, name) == 0 &&
               attributes_set(folder, name, entry);
    }
    return type != AE_IFREG ||
           (file_make(layer, folder, name) && attributes_set(folder, name, entry));
}

static bool entry_apply(struct archive *layer, struct archive_entry *entry, enum layer_pass pass,
                        int root)
{
    scoped_place place = place_of(archive_entry_pathname(entry));

    if (starts_with(place.name, REMOVAL_PREFIX))
        return pass != LAYER_REMOVALS || removal_apply(root, &place);
    if (!*place.name || pass == LAYER_REMOVALS)
        return true;
    if (pass == LAYER_ENTRIES)
        return entry_make(layer, entry, root, &place);
    if (archive_entry_filetype(entry) != AE_IFDIR)
        return true;
    scoped_fd folder = folder_open(root, place.folder, 0);
    return folder < 0 || time_set(folder, place.name, entry);
}

/* libarchive warns of a name that is not in our locale's encoding, and gives its bytes. */
bool layer_apply(struct archive *layer, enum layer_pass pass, int root, struct error *err)
{
    for (;;) {
        struct archive_entry *entry;
        int status = archive_read_next_header(layer, &entry);
        if (status == ARCHIVE_EOF)
            return true;
        const char *path =
            status < ARCHIVE_WARN || status == ARCHIVE_RETRY ? NULL : archive_entry_pathname(entry);
        if (!path)
            return error_set(err, ERR_INVALID, "a layer is damaged: %s",
                             archive_error_string(layer) ? archive_error_string(layer) : "no name");
        const char *target = archive_entry_hardlink(entry);
        if (climbs(path) || (target && climbs(target)))
            return error_set(err, ERR_INVALID, "a layer's entry %.200s has \"..\" in its path",
                             path);
        if (!entry_apply(layer, entry, pass, root))
            return error_set(err, ERR_INVALID, "cannot unpack %.200s: %s", path, strerror(errno));
    }
}
