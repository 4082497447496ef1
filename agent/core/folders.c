#include "agent/core/folders.h"

#include <sys/stat.h>

#include "clients/c/arena_text.h"
#include "clients/c/save.h"

bool folders_lack_data(const char *data, struct error *err)
{
    return error_set(err, ERR_INVALID,
                     "there is no folder or file %s; put your files there, or name their folder, "
                     "or one file, with --data",
                     data);
}

static bool data_settle(struct thread *thread, const char *data, struct error *err)
{
    const char *named = data ? data : thread->data_folder;
    scoped_free char *real = realpath(named ? named : "data", NULL);
    struct stat status;
    bool exists = real && stat(real, &status) == 0;

    if (!named && !(exists && S_ISDIR(status.st_mode)))
        return true;
    if (!exists)
        return folders_lack_data(named, err);
    if (!S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a pipe or a device; save it to a file first",
                         named);
    if (!utf8_is_valid(real, strlen(real)))
        return error_set(err, ERR_INVALID, "the path of %s is not UTF-8; rename it", named);
    thread->data_folder = arena_text(&thread->arena, real);
    return true;
}

/* A thread can keep only UTF-8, so in a working folder of another name the path stays relative. */
static const char *absolute(struct thread *thread, const char *path)
{
    scoped_free char *here = *path == '/' ? NULL : realpath(".", NULL);

    while (starts_with(path, "./") && path[2] && path[2] != '/')
        path += strlen("./");
    if (!here || !utf8_is_valid(here, strlen(here)))
        return arena_text(&thread->arena, path);
    scoped_free char *whole = xasprintf("%s/%s", equal(here, "/") ? "" : here, path);
    return arena_text(&thread->arena, whole);
}

bool folders_settle(struct thread *thread, const char *data, const char *out, struct error *err)
{
    if (out && !utf8_is_valid(out, strlen(out)))
        return error_set(err, ERR_INVALID, "--out is not UTF-8; name another folder");
    if (out || !thread->out_folder)
        thread->out_folder = absolute(thread, out ? out : "output");
    if (!thread->charts_folder)
        thread->charts_folder = absolute(thread, CHARTS_FOLDER);
    return data_settle(thread, data, err);
}
