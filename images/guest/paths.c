#include "images/guest/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/xattr.h>

/* A walk holds a descriptor and a buffer for each level. */
enum { DEEPEST_WALK = 128, LARGEST_ATTRIBUTES = 8 * 1024 };

char *path_absolute(const char *path)
{
    if (equal(path, "~") || starts_with(path, "~/"))
        path += 1 + strspn(path + 1, "/");

    scoped_free char *joined = xasprintf("%s/%s", path[0] == '/' ? "" : WORKSPACE, path);
    char *clean = xcalloc(strlen(joined) + 2, 1), *end = clean, *rest = NULL;

    for (char *segment = strtok_r(joined, "/", &rest); segment;
         segment = strtok_r(NULL, "/", &rest)) {
        if (equal(segment, "..") && end > clean) {
            end = strrchr(clean, '/');
            *end = '\0';
        } else if (!equal(segment, "..") && !equal(segment, ".")) {
            *end++ = '/';
            end = stpcpy(end, segment);
        }
    }
    if (end == clean)
        clean[0] = '/', clean[1] = '\0';
    if (strstr(clean, UTF8_REPLACEMENT) && faccessat(AT_FDCWD, clean, F_OK, AT_SYMLINK_NOFOLLOW))
        utf8_unescape(clean);
    return clean;
}

json_t *path_text(const char *path)
{
    scoped_free char *escaped = utf8_escape(path);

    return json_string_nocheck(escaped);
}

static char *parent_of(const char *path)
{
    return xstrndup(path, MAX(strrchr(path, '/') - path, 1));
}

char *path_existing_parent(const char *path)
{
    char *parent = parent_of(path);

    while (access(parent, F_OK) != 0 && !equal(parent, "/")) {
        scoped_free char *child = parent;
        parent = parent_of(child);
    }
    return parent;
}

/* Resolves the links above the last segment. */
static char *resolve_parent(const char *path)
{
    scoped_free char *parent = path_existing_parent(path);
    scoped_free char *real = realpath(parent, NULL);

    return real && !equal(parent, "/") ? xasprintf("%s%s", real, path + strlen(parent))
                                       : xstrdup(path);
}

char *path_resolve(const char *path)
{
    char *real = realpath(path, NULL);

    return real ? real : resolve_parent(path);
}

char *path_for(struct stream *stream, const json_t *request, const char *field, bool follow)
{
    char *path = path_absolute(json_get_text(request, field, ""));

    if (!json_get_flag(request, "confined"))
        return path;
    scoped_free char *real = follow ? path_resolve(path) : resolve_parent(path);
    if (equal(real, WORKSPACE) || starts_with(real, WORKSPACE "/"))
        return path;
    stream_fail(stream, "invalid_request",
                "%.512s leads outside the workspace; use a path that stays under " WORKSPACE, path);
    free(path);
    return NULL;
}

bool path_make_folder(const char *path)
{
    scoped_free char *walk = xasprintf("%s/", path);
    struct stat status;

    for (char *slash = walk; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (stat(walk, &status) != 0) {
            if (mkdir(walk, 0755) != 0)
                return false;
        } else if (!S_ISDIR(status.st_mode)) {
            errno = ENOTDIR;
            return false;
        }
    }
    return true;
}

bool path_make_parent(const char *path)
{
    scoped_free char *parent = parent_of(path);

    return path_make_folder(parent);
}

static int entry_remove(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

bool path_remove_tree(const char *path)
{
    return nftw(path, entry_remove, 16, FTW_DEPTH | FTW_PHYS) == 0;
}

static const char *type_name(mode_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "other";
}

/* NULL if there are none. Those that pass the limit on their total size are left out. */
static json_t *attributes_describe(const char *path)
{
    char names[LARGEST_ATTRIBUTES], value[LARGEST_ATTRIBUTES];
    ssize_t size = llistxattr(path, names, sizeof names);
    size_t room = sizeof value;
    json_t *attributes = size > 0 ? json_object() : NULL;

    for (const char *name = names; name - names < size && room > 0; name += strlen(name) + 1) {
        ssize_t length =
            starts_with(name, ATTRIBUTE_PREFIX) ? lgetxattr(path, name, value, room) : -1;
        if (length < 0)
            continue;
        json_object_set_new(attributes, name + strlen(ATTRIBUTE_PREFIX),
                            json_text(value, (size_t)length));
        room -= (size_t)length;
    }
    return attributes;
}

json_t *path_describe(const char *path, const struct stat *status)
{
    const char *name = strrchr(path, '/') + 1;
    json_int_t modified_ms = (json_int_t)MIN(MAX(status->st_mtim.tv_sec, 0), UINT32_MAX) * 1000 +
                             status->st_mtim.tv_nsec / 1000000;
    json_t *entry = json_pack("{s:o,s:o,s:s,s:I,s:i,s:I,s:I}", "name", path_text(name), "path",
                              path_text(path), "type", type_name(status->st_mode), "size",
                              (json_int_t)status->st_size, "mode", (int)(status->st_mode & 07777),
                              "uid", (json_int_t)status->st_uid, "modified_ms", modified_ms);
    struct stat target_status;

    json_object_set_new(entry, "attributes", attributes_describe(path));
    if (S_ISLNK(status->st_mode)) {
        scoped_free char *target = path_resolve(path);
        json_object_set_new(entry, "target", path_text(target));
        if (stat(path, &target_status) == 0)
            json_object_set_new(entry, "target_type",
                                json_string(type_name(target_status.st_mode)));
    }
    return entry;
}

/* The workspace is our working folder, and is walked twice for every cell. */
static const char *shortest_way_to(const char *path)
{
    if (equal(path, WORKSPACE))
        return ".";
    if (starts_with(path, WORKSPACE "/"))
        return path + strlen(WORKSPACE "/");
    return *path ? path : "/";
}

struct walk {
    char path[PATH_MAX]; /* grows and shrinks with the walk */
    walk_fn *visit;
    void *arg;
    bool stopped, too_deep;
};

static void walk_folder(struct walk *walk, int depth)
{
    size_t length = strlen(walk->path), room = sizeof walk->path - length;
    DIR *folder = opendir(shortest_way_to(walk->path));
    struct stat status;

    for (const struct dirent *entry; folder && !walk->stopped && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        if (equal(name, ".") || equal(name, "..") || starts_with(name, UPLOAD_PREFIX) ||
            fstatat(dirfd(folder), name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (depth > DEEPEST_WALK || snprintf(walk->path + length, room, "/%s", name) >= (int)room) {
            walk->too_deep = true;
            continue;
        }
        enum walk_step step = walk->visit(walk->path, &status, depth, walk->arg);
        walk->stopped = step == WALK_STOP;
        if (step == WALK_ON && S_ISDIR(status.st_mode))
            walk_folder(walk, depth + 1);
    }
    if (folder)
        closedir(folder);
}

bool path_walk(const char *folder, walk_fn *visit, void *arg)
{
    struct walk walk = {.visit = visit, .arg = arg};

    copy_text(walk.path, sizeof walk.path, equal(folder, "/") ? "" : folder);
    walk_folder(&walk, 1);
    return !walk.stopped && !walk.too_deep;
}
