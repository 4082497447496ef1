#include "cli/uploads.h"

#include <errno.h>
#include <sys/stat.h>

#include "agent/tools/data_folder.h"
#include "cli/terminal.h"

/* The plan is JSON, so it has a name that is not UTF-8 in escaped form. The caller frees it. */
static char *source_path(const json_t *source)
{
    return path_unescaped(xstrdup(json_string_value(source)));
}

static bool is_same_file(const char *path, const char *other)
{
    struct stat a, b;

    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool plan_add(json_t *plan, const char *name, const char *source, struct error *err)
{
    scoped_free char *path = xasprintf(SANDBOX_DATA "/%s", name);
    const char *earlier = json_get_text(plan, path, NULL);

    if (earlier && !is_same_file(earlier, source))
        return error_set(err, ERR_INVALID,
                         "%s and %s would both be %s; upload their folders instead", earlier,
                         source, path);
    return json_object_set_new(plan, path, json_string(source)) == 0 ||
           error_set(err, ERR_INVALID, "the name of %s is not UTF-8; rename it", source);
}

static bool plan_add_folder(json_t *plan, const char *folder, struct error *err)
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
        if (!plan_add(plan, name + (starts_with(name, "data/") ? strlen("data/") : 0), source, err))
            return false;
    }
    return true;
}

static bool plan_add_path(json_t *plan, const char *path, struct error *err)
{
    struct stat status;

    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        return error_set(err, ERR_INVALID, "cannot read %s: %s", path, strerror(errno));
    if (S_ISDIR(status.st_mode))
        return plan_add_folder(plan, path, err);
    if (!S_ISREG(status.st_mode))
        return error_set(err, ERR_INVALID, "%s is a pipe or a device; save it to a file first",
                         path);
    return plan_add(plan, path_last_name(path), path, err);
}

json_t *uploads_plan(const json_t *paths, struct error *err)
{
    scoped_json *plan = json_object();
    const json_t *path;
    size_t i;

    json_array_foreach(paths, i, path) {
        if (!plan_add_path(plan, json_string_value(path), err))
            return NULL;
    }
    return json_incref(plan);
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
        scoped_free char *file = source_path(source);
        total += stat(file, &status) == 0 ? status.st_size : 0;
    }
    if (!remote_check_room(session, "the upload", total, err))
        return false;
    json_object_foreach(plan, path, source) {
        scoped_free char *file = source_path(source);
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
        scoped_free char *file = source_path(source);
        if (is_same_file(file, path))
            return true;
    }
    return false;
}
