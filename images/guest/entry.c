#include "images/guest/entry.h"

#include <sys/xattr.h>

#include "images/guest/paths.h"

enum { LARGEST_ATTRIBUTES = 8 * 1024 };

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

json_t *entry_describe(const char *path, const struct stat *status)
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
