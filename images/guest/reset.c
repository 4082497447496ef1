#include "images/guest/reset.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/xattr.h>

#include "images/guest/guest.h"
#include "images/guest/walk.h"

/* Something that was there at the start. */
struct original {
    char *path;
    char *target; /* of a link; or NULL */
    mode_t mode;
    /* For what cannot be removed, as a mount and the folders above it: a descriptor, which finds it
     * again if it was renamed. Otherwise -1. */
    int pin;
    bool is_emptied;
};

static struct original *originals; /* each folder before what is in it */
static size_t original_count;

static void original_add(const char *path, mode_t mode, bool is_pinned, bool is_emptied)
{
    char target[PATH_MAX];
    ssize_t length = S_ISLNK(mode) ? readlink(path, target, sizeof target) : -1;

    originals = xrealloc(originals, (original_count + 1) * sizeof *originals);
    originals[original_count++] =
        (struct original){.path = xstrdup(path),
                          .target = length < 0 ? NULL : xstrndup(target, (size_t)length),
                          .mode = mode & ALLPERMS,
                          .pin = is_pinned ? open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1,
                          .is_emptied = is_emptied};
}

static enum walk_step original_note(const char *path, const struct stat *status, int depth,
                                    void *mounts)
{
    scoped_free char *prefix = xasprintf("%s/", path);
    bool is_mount = json_object_get(mounts, path), is_folder = S_ISDIR(status->st_mode);
    bool is_pinned = is_mount || status->st_uid != getuid();
    const char *mount;
    const json_t *value;

    json_object_foreach((json_t *)mounts, mount, value)
        is_pinned |= starts_with(mount, prefix);
    if (is_pinned || is_folder || S_ISLNK(status->st_mode))
        original_add(path, status->st_mode, is_pinned, is_pinned && is_folder && !is_mount);
    return is_mount ? WALK_SKIP : WALK_ON;
}

void reset_start(void)
{
    scoped_json *mounts = json_object(); /* whether each is mounted for writing */
    FILE *table = setmntent("/proc/self/mounts", "re");
    const char *path;
    const json_t *is_writable;
    struct stat status;

    if (!table)
        return;
    for (const struct mntent *mount = getmntent(table); mount; mount = getmntent(table))
        json_object_set_new_nocheck(mounts, mount->mnt_dir,
                                    json_boolean(!hasmntopt(mount, MNTOPT_RO)));
    endmntent(table);
    json_object_foreach(mounts, path, is_writable) {
        if (!json_is_true(is_writable) || stat(path, &status) != 0 || !S_ISDIR(status.st_mode) ||
            access(path, W_OK) != 0)
            continue;
        original_add(path, status.st_mode, true, true);
        walk_tree(path, original_note, mounts);
    }
}

static bool is_dots(const char *name)
{
    return equal(name, ".") || equal(name, "..");
}

/* False for a folder with something in it, which errno then says. */
static bool entry_remove(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 || unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

static DIR *folder_enter(int parent, const char *name)
{
    if (!is_dots(name) && fchmodat(parent, name, S_IRWXU, 0) != 0)
        return NULL;
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? NULL : fdopendir(fd);
}

/* The first entry that cannot simply be removed; or NULL once the folder is empty. */
static const char *folder_thin_out(DIR *folder)
{
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (!is_dots(entry->d_name) && !entry_remove(dirfd(folder), entry->d_name))
            return entry->d_name;
    }
    return NULL;
}

/* It holds one descriptor and no path, so no tree is too deep for it, and no mode keeps it out. */
static bool tree_remove(int parent, const char *name)
{
    if (entry_remove(parent, name))
        return true;
    DIR *folder = errno == ENOTEMPTY ? folder_enter(parent, name) : NULL;

    for (size_t depth = 1; folder;) {
        const char *full = folder_thin_out(folder);
        DIR *next = NULL;

        depth = full ? depth + 1 : depth - 1;
        if (depth > 0 && (!full || errno == ENOTEMPTY))
            next = folder_enter(dirfd(folder), full ? full : "..");
        closedir(folder);
        folder = next;
    }
    return entry_remove(parent, name);
}

static bool is_pinned(const char *path)
{
    for (size_t i = 0; i < original_count; i++) {
        if (originals[i].pin >= 0 && equal(originals[i].path, path))
            return true;
    }
    return false;
}

static bool folder_empty(const char *path)
{
    DIR *folder = opendir(path);
    bool is_empty = folder != NULL;

    if (!folder)
        return false;
    for (const struct dirent *entry = readdir(folder); entry && is_empty; entry = readdir(folder)) {
        scoped_free char *child = xasprintf("%s/%s", path, entry->d_name);
        is_empty =
            is_dots(entry->d_name) || is_pinned(child) || tree_remove(dirfd(folder), entry->d_name);
    }
    closedir(folder);
    return is_empty;
}

/* These fail on a folder that is not ours, which user code cannot have changed either. */
static void attributes_restore(const struct original *folder)
{
    static char names[XATTR_LIST_MAX];
    ssize_t size = listxattr(folder->path, names, sizeof names);

    chmod(folder->path, folder->mode); /* first, since removing an attribute needs the right */
    for (ssize_t at = 0; at < size; at += (ssize_t)strlen(names + at) + 1)
        removexattr(folder->path, names + at);
    utimensat(AT_FDCWD, folder->path, NULL, 0);
}

static bool pinned_put_back(const struct original *original)
{
    scoped_free char *link = xasprintf("/proc/self/fd/%d", original->pin);
    char now[PATH_MAX] = "";

    if (readlink(link, now, sizeof now - 1) < 0)
        return false;
    bool is_in_place = equal(now, original->path) ||
                       renameat2(AT_FDCWD, now, AT_FDCWD, original->path, RENAME_EXCHANGE) == 0 ||
                       rename(now, original->path) == 0;
    if (is_in_place && original->is_emptied)
        attributes_restore(original);
    return is_in_place;
}

static bool original_restore(const struct original *original)
{
    if (original->pin >= 0)
        return !original->is_emptied || folder_empty(original->path);
    return original->target ? symlink(original->target, original->path) == 0
                            : mkdir(original->path, original->mode) == 0;
}

/* The second column of each table in /proc/sysvipc is an id. */
static void ipc_objects_remove(const char *kind)
{
    scoped_free char *path = xasprintf("/proc/sysvipc/%s", kind);
    scoped_free char *line = NULL;
    FILE *table = fopen(path, "re");
    size_t capacity = 0;

    if (!table)
        return;
    while (getline(&line, &capacity, table) > 0) {
        char *after_key;

        strtol(line, &after_key, 10);
        if (after_key == line) /* the headings */
            continue;
        int id = (int)strtol(after_key, NULL, 10);
        if (equal(kind, "shm"))
            shmctl(id, IPC_RMID, NULL);
        else if (equal(kind, "msg"))
            msgctl(id, IPC_RMID, NULL);
        else
            semctl(id, 0, IPC_RMID);
    }
    fclose(table);
}

bool reset_sandbox(void)
{
    errno = ENOENT;
    bool is_reset = original_count > 0;

    for (size_t i = 0; is_reset && i < original_count; i++)
        is_reset = originals[i].pin < 0 || pinned_put_back(&originals[i]);
    for (size_t i = 0; is_reset && i < original_count; i++)
        is_reset = original_restore(&originals[i]);
    if (!is_reset)
        return false;
    ipc_objects_remove("shm");
    ipc_objects_remove("msg");
    ipc_objects_remove("sem");
    return true;
}
