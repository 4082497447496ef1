#include "images/guest/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>

#include "images/guest/folders.h"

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
        copy_text(clean, sizeof "/", "/");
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

    folders_mend();
    if (!json_get_flag(request, "confined"))
        return path;
    scoped_free char *real =
        follow || is_conventional_folder(path) ? path_resolve(path) : resolve_parent(path);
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

    for (char *slash = strchr(walk + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (stat(walk, &status) != 0) {
            if (mkdir(walk, 0755) != 0)
                return false;
        } else if (!S_ISDIR(status.st_mode)) {
            errno = ENOTDIR;
            return false;
        }
        *slash = '/';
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
