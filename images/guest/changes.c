#include "images/guest/changes.h"

#include <time.h>

#include "images/guest/paths.h"

enum { MOST_VISITS = 50000, MOST_PATHS = 1000, MOST_PATH_BYTES = 96 * 1024 };

/* File times come from a coarse clock, so one from the tick in which the cell began proves
 * nothing. Those few files are noted beforehand and compared afterwards. */
static const int64_t clock_tick_ns = 20000000;

struct stamp {
    ino_t inode;
    off_t size;
    int64_t changed_ns;
};

struct changes {
    int64_t since_ns;
    dev_t device;
    size_t visits;
    struct stamp *recent;
    size_t recent_count;
    char **paths; /* NULL during the first walk */
    size_t path_count, path_bytes;
};

/* Where libraries keep their own things. */
static const char *const skipped_folders[] = {".cache", ".config", ".local", ".ipython",
                                              "__pycache__"};

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static bool was_noted(const struct changes *changes, const struct stamp *stamp)
{
    for (size_t i = 0; i < changes->recent_count; i++) {
        const struct stamp *noted = &changes->recent[i];
        if (noted->inode == stamp->inode)
            return noted->size == stamp->size && noted->changed_ns == stamp->changed_ns;
    }
    return false;
}

static enum walk_step visit(const char *path, const struct stat *status, int depth, void *arg)
{
    struct changes *changes = arg;
    const char *name = strrchr(path, '/') + 1;
    struct stamp stamp = {status->st_ino, status->st_size, nanoseconds(status->st_ctim)};

    if (++changes->visits > MOST_VISITS || changes->path_count == MOST_PATHS)
        return WALK_STOP;
    if (S_ISDIR(status->st_mode)) {
        for (size_t i = 0; i < COUNT_OF(skipped_folders); i++) {
            if (equal(name, skipped_folders[i]))
                return WALK_SKIP;
        }
        return status->st_dev == changes->device ? WALK_ON : WALK_SKIP; /* not into datasets */
    }
    if (!S_ISREG(status->st_mode) || stamp.changed_ns < changes->since_ns)
        return WALK_ON;
    if (!changes->paths) {
        changes->recent = xrealloc(changes->recent, (changes->recent_count + 1) * sizeof stamp);
        changes->recent[changes->recent_count++] = stamp;
    } else if (!was_noted(changes, &stamp)) {
        if ((changes->path_bytes += strlen(path)) > MOST_PATH_BYTES)
            return WALK_STOP;
        changes->paths[changes->path_count++] = xstrdup(path);
    }
    return WALK_ON;
}

struct changes *changes_begin(void)
{
    struct changes *changes = xcalloc(1, sizeof *changes);
    struct timespec now;
    struct stat status;

    clock_gettime(CLOCK_REALTIME, &now);
    changes->since_ns = nanoseconds(now) - clock_tick_ns;
    if (stat(".", &status) == 0)
        changes->device = status.st_dev;
    path_walk(WORKSPACE, visit, changes);
    return changes;
}

static int path_compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

json_t *changes_finish(struct changes *changes)
{
    char *paths[MOST_PATHS];
    json_t *list = json_array();

    changes->paths = paths;
    changes->visits = 0;
    path_walk(WORKSPACE, visit, changes);
    qsort(paths, changes->path_count, sizeof *paths, path_compare);
    for (size_t i = 0; i < changes->path_count; i++) {
        json_array_append_new(list, json_text(paths[i], strlen(paths[i])));
        free(paths[i]);
    }
    free(changes->recent);
    free(changes);
    return list;
}
