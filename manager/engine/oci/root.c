#include "manager/engine/oci/root.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/log.h"
#include "common/paths.h"
#include "common/tokens.h"
#include "common/units.h"
#include "manager/engine/oci/tree.h"
#include "manager/engine/plan.h"

#define FORMAT_NAME "paddock-oci "
#define FORMAT FORMAT_NAME "1\n"
#define RECORD "record.json"

enum { ABANDONED_AFTER_MS = 10000 };

/* A new array of its entries' names, less hidden ones; or NULL. */
static json_t *folder_list(const char *path, struct error *err)
{
    DIR *folder = opendir(path);

    if (!folder) {
        error_set(err, ERR_UNAVAILABLE, "cannot list %s: %s", path, strerror(errno));
        return NULL;
    }
    json_t *names = json_array();
    for (const struct dirent *each = readdir(folder); each; each = readdir(folder)) {
        if (each->d_name[0] != '.')
            json_array_append_new(names, json_text(each->d_name, strlen(each->d_name)));
    }
    closedir(folder);
    return names;
}

static bool refuse_as_foreign(const char *root, struct error *err)
{
    return error_set(err, ERR_INVALID,
                     "%s has files that are not Paddock's, and the engine deletes what it does not "
                     "know; it needs a new or empty folder",
                     root);
}

/* The top of a disk of its own counts as empty. */
static bool root_claim(const char *root, const char *format_path, struct error *err)
{
    scoped_json *names = folder_list(root, err);

    if (json_array_size(names) > json_list_has(names, "lost+found"))
        return refuse_as_foreign(root, err);
    return names && path_write(format_path, FORMAT, strlen(FORMAT), 0600, err);
}

/* Under a lock, since two daemons may find one new root at once. */
static bool format_agree(const char *root, struct error *err)
{
    scoped_free char *path = xasprintf("%s/format", root);
    scoped_fd turn = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    flock(turn, LOCK_EX);
    if (access(path, F_OK) != 0)
        return root_claim(root, path, err);
    scoped_free char *format = path_read(path, KIB, NULL, err);
    if (!format || equal(format, FORMAT))
        return format != NULL;
    if (!starts_with(format, FORMAT_NAME))
        return refuse_as_foreign(root, err);
    const char *version = format + strlen(FORMAT_NAME);
    return error_set(err, ERR_INVALID,
                     "%s has format %.*s, which a newer Paddock wrote; run that one, or name "
                     "another folder",
                     root, (int)strcspn(version, "\n"), version);
}

static bool shelves_prepare(const char *root, struct error *err)
{
    static const char *const shelves[] = {IMAGES, VOLUMES, CONTAINERS};

    for (size_t i = 0; i < COUNT_OF(shelves); i++) {
        scoped_free char *shelf = xasprintf("%s/%s", root, shelves[i]);
        if (!path_make_folders(shelf, 0700, err))
            return false;
        if (access(shelf, W_OK) != 0)
            return error_set(err, ERR_INVALID, "cannot write in %s: %s", shelf, strerror(errno));
    }
    return true;
}

char *root_prepare(const char *path, struct error *err)
{
    if (!path_make_folders(path, 0700, err) || !format_agree(path, err) ||
        !shelves_prepare(path, err)) {
        error_prefix(err, "--oci-root");
        return NULL;
    }
    char *root = realpath(path, NULL);
    if (!root)
        error_set(err, ERR_INVALID, "cannot find %s: %s", path, strerror(errno));
    return root;
}

bool root_is_present(const char *root, struct error *err)
{
    scoped_free char *shelf = xasprintf("%s/" CONTAINERS, root);

    return access(shelf, W_OK) == 0 ||
           error_set(err, ERR_UNAVAILABLE, "cannot use %s: %s; put it back, or restart paddockd",
                     shelf, strerror(errno));
}

char *root_entry(const char *root, const char *shelf, const char *name)
{
    return xasprintf("%s/%s/%s", root, shelf, name);
}

/* By a hash, since an id comes from outside. */
char *root_image(const char *root, const char *image_id)
{
    return xasprintf("%s/" IMAGES "/%.32s", root, token_sha256(image_id, strlen(image_id)).text);
}

static json_t *shelf_list(const char *root, const char *shelf, struct error *err)
{
    scoped_free char *path = xasprintf("%s/%s", root, shelf);

    return folder_list(path, err);
}

static void entry_discard_untouched(const char *entry, int64_t ms)
{
    struct error ignored;
    struct stat status;

    if (stat(entry, &status) == 0 && wall_ms() - status.st_mtime * 1000 >= ms &&
        entry_discard(entry, &ignored))
        log_info("oci.unused_removed", "folder", entry);
}

/* Only a record that is surely missing or empty: one may be unreadable for want of descriptors. */
static bool lacks_record(const char *entry)
{
    scoped_free char *path = xasprintf("%s/" RECORD, entry);
    struct stat status;

    return stat(path, &status) == 0 ? status.st_size == 0 : errno == ENOENT;
}

json_t *root_list_own(const char *root, const char *shelf, const char *instance, struct error *err)
{
    scoped_json *names = shelf_list(root, shelf, err);
    json_t *records = names ? json_object() : NULL, *name;
    size_t index;

    json_array_foreach(names, index, name) {
        scoped_free char *entry = root_entry(root, shelf, json_string_value(name));
        scoped_json *record = record_read(entry);
        if (equal(json_get_text(json_object_get(record, "labels"), INSTANCE_LABEL, ""), instance))
            json_object_set(records, json_string_value(name), record);
        else if (!record && lacks_record(entry))
            entry_discard_untouched(entry, ABANDONED_AFTER_MS);
    }
    return records;
}

void root_discard_untouched(const char *root, const char *shelf, int64_t ms)
{
    struct error ignored;
    scoped_json *names = shelf_list(root, shelf, &ignored);
    json_t *name;
    size_t index;

    json_array_foreach(names, index, name) {
        scoped_free char *entry = root_entry(root, shelf, json_string_value(name));
        entry_discard_untouched(entry, ms);
    }
}

bool record_write(const char *entry, const json_t *record, struct error *err)
{
    scoped_free char *path = xasprintf("%s/" RECORD, entry);

    return json_dump_file(record, path, JSON_COMPACT) == 0 ||
           error_set(err, ERR_INTERNAL, "cannot write %s: %s", path, strerror(errno));
}

json_t *record_read(const char *entry)
{
    scoped_free char *path = xasprintf("%s/" RECORD, entry);

    return json_load_file(path, 0, NULL);
}

/* One that was discarded while we waited for the lock has no links. */
int entry_hold(const char *entry)
{
    int fd = open(entry, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;

    if (fd >= 0 && (flock(fd, LOCK_SH) != 0 || fstat(fd, &status) != 0 || !status.st_nlink)) {
        fd_release(&fd);
        errno = ENOENT;
    }
    return fd;
}

/* The record goes first, so that what an interrupted removal leaves is not taken for whole. */
bool entry_discard(const char *entry, struct error *err)
{
    scoped_fd fd = open(entry, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0)
        return error_set(err, ERR_CONFLICT, "a container still uses %s", entry);
    unlinkat(fd, RECORD, 0);
    return tree_remove(AT_FDCWD, entry) ||
           error_set(err, ERR_INTERNAL, "cannot remove %s: %s", entry, strerror(errno));
}
