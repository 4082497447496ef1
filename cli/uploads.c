#include "cli/uploads.h"

#include <errno.h>
#include <sys/stat.h>

#include "agent/tools/data_folder.h"
#include "cli/terminal.h"

char *uploads_source(const json_t *source)
{
    return path_unescaped(xstrdup(json_string_value(source)));
}

bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;

    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool plan_add(json_t *plan, const char *place, const char *name, const char *source,
                     struct error *err)
{
    scoped_free char *path = xasprintf("%s/%s", place, name);
    const char *earlier = json_get_text(plan, path, NULL);

    if (earlier && !is_same_file(earlier, source))
        return error_set(err, ERR_INVALID,
                         "%s and %s would both be %s; upload their folders instead", earlier,
                         source, path);
    return json_object_set_new(plan, path, json_string(source)) == 0 ||
           error_set(err, ERR_INVALID, "the name of %s is not UTF-8; rename it", source);
}

static bool plan_add_folder(json_t *plan, const char *place, const char *folder, struct error *err)
{
    scoped_free char *root = realpath(folder, NULL);
    scoped_text omissions = {0};
    scoped_data_files files = {0};
    bool searched = data_glob(root ? root : folder, "/", "**", &files, &omissions, err);

    if (omissions.length > 0)
        terminal_print(stderr, STYLE_WARN, "In %s:%s\n", folder, omissions.bytes);
    if (!searched)
        return false;
    for (size_t i = 0; i < files.count; i++) {
        scoped_free char *source = xasprintf("%s/%s", folder, files.items[i].name);
        scoped_free char *name =
            xasprintf("%s/%s", path_last_name(root ? root : folder), files.items[i].name);
        /* ./data is the sandbox's data folder, not a folder within it. */
        if (!plan_add(plan, starts_with(name, "data/") ? SANDBOX_HOME : place, name, source, err))
            return false;
    }
    return true;
}

static bool plan_add_path(json_t *plan, const char *place, const char *path, struct error *err)
{
    struct stat status;

    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return plan_add_folder(plan, place, path, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a pipe or a device; save it to a file first",
                         path);
    return plan_add(plan, place, path_last_name(path), path, err);
}

bool uploads_plan_in(json_t *plan, const char *place, const json_t *paths, struct error *err)
{
    const json_t *path;
    size_t i;

    json_array_foreach(paths, i, path) {
        if (!plan_add_path(plan, place, json_string_value(path), err))
            return false;
    }
    return true;
}

json_t *uploads_plan(const json_t *paths, struct error *err)
{
    scoped_json *plan = json_object();

    return uploads_plan_in(plan, SANDBOX_DATA, paths, err) ? json_incref(plan) : NULL;
}

static void upload_show(int64_t done, int64_t total, void *name)
{
    status_progress(name, done, total);
}

bool uploads_send(struct remote_session *session, json_t *plan, struct error *err)
{
    const json_t *source;
    const char *path;
    int64_t total = 0;
    struct stat status;

    json_object_foreach(plan, path, source) {
        scoped_free char *file = uploads_source(source);
        total += stat(file, &status) == 0 ? status.st_size : 0;
    }
    if (!remote_check_room(session, "the upload", total, err))
        return false;
    json_object_foreach(plan, path, source) {
        scoped_free char *file = uploads_source(source);
        if (!remote_upload(session, file, path, upload_show, (void *)path_last_name(path), err))
            return false;
    }
    status_clear();
    return true;
}

bool uploads_include(json_t *plan, const char *path)
{
    const json_t *source;
    const char *sandbox_path;

    json_object_foreach(plan, sandbox_path, source) {
        scoped_free char *file = uploads_source(source);
        if (is_same_file(file, path))
            return true;
    }
    return false;
}
