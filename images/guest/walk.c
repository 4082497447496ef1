#include "images/guest/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

#include "images/guest/paths.h"

/* A walk holds a descriptor and a buffer for each level. */
enum { DEEPEST_WALK = 128 };

const char *shortest_way_to(const char *path)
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

    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry && !walk->stopped;
         entry = readdir(folder)) {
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
    closedir(folder);
}

bool walk_tree(const char *folder, walk_fn *visit, void *arg)
{
    struct walk walk = {.visit = visit, .arg = arg};

    copy_text(walk.path, sizeof walk.path, equal(folder, "/") ? "" : folder);
    walk_folder(&walk, 1);
    return !walk.stopped && !walk.too_deep;
}
