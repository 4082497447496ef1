/* Folders and files as a tar or ZIP stream. images/archive does the work. */
#include "images/guest/entry.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/transfer.h"

struct unpacking {
    char *path, *stage;
};

static void packed(struct stream *stream, json_t *reply, void *arg)
{
    stream_reply(stream, NULL);
}

static bool packing_start(struct stream *stream, const char *path)
{
    static const struct transfer_kind kind = {
        .module = "paddock_archive", .title = "archiver", .done = packed};
    scoped_free char *folder = path_resolve(path);

    return transfer_start(stream, &kind, (const char *[]){"pack", folder, NULL}, -1, NULL);
}

static void unpacked(struct stream *stream, json_t *reply, void *arg)
{
    const struct unpacking *unpacking = arg;
    struct stat status;

    if (stat(unpacking->path, &status) == 0)
        stream_reply(stream, entry_describe(unpacking->path, &status));
    else
        stream_fail_errno(stream, "find", unpacking->path);
}

static void unpacking_ended(void *arg)
{
    struct unpacking *unpacking = arg;

    path_remove_tree(unpacking->stage); /* it is still there only if the archiver was killed */
    free(unpacking->stage);
    free(unpacking->path);
    free(unpacking);
}

static void unpacking_start(struct stream *stream, const char *path, const char *folder,
                            const char *stage)
{
    static const struct transfer_kind kind = {.module = "paddock_archive",
                                              .title = "archiver",
                                              .consumes = true,
                                              .done = unpacked,
                                              .ended = unpacking_ended};
    struct unpacking *unpacking = xcalloc(1, sizeof *unpacking);

    *unpacking = (struct unpacking){.path = xstrdup(path), .stage = xstrdup(stage)};
    transfer_start(stream, &kind, (const char *[]){"unpack", folder, stage, NULL}, -1, unpacking);
}

void request_archive_read(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;

    if (!path)
        return;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        stream_fail_errno(stream, "read", path);
    else if (!S_ISDIR(status.st_mode))
        stream_fail(stream, "invalid_request",
                    "cannot archive %.512s: it is not a folder; download it as a file", path);
    else if (packing_start(stream, path))
        stream_send_event(stream, entry_describe(path, &status));
}

void request_archive_write(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;

    if (!path)
        return;
    scoped_free char *folder = path_resolve(path);
    bool exists = lstat(folder, &status) == 0;
    /* On the folder's own mount, so that moving into place is only renaming. */
    scoped_free char *anchor = exists ? xstrdup(folder) : path_existing_parent(folder);
    scoped_free char *stage = xasprintf("%s/" UPLOAD_PREFIX "XXXXXX", anchor);

    if (exists && !S_ISDIR(status.st_mode))
        stream_fail(stream, "invalid_request",
                    "cannot unpack into %.512s: it is not a folder; remove it, or name another",
                    path);
    else if (!mkdtemp(stage))
        stream_fail_errno(stream, "unpack into", path);
    else
        unpacking_start(stream, path, folder, stage);
}

static json_t *zip_paths_give(const char *kind, json_t *question, void *arg)
{
    return json_incref(arg);
}

static void zip_ended(void *arg)
{
    json_decref(arg);
}

void request_archive_zip(struct stream *stream, json_t *request)
{
    static const struct transfer_kind kind = {.module = "paddock_archive",
                                              .title = "archiver",
                                              .answer = zip_paths_give,
                                              .done = packed,
                                              .ended = zip_ended};
    json_t *paths = json_array(), *given;
    size_t index;

    json_array_foreach(json_object_get(request, "paths"), index, given) {
        scoped_free char *path =
            path_absolute(json_is_string(given) ? json_string_value(given) : "");
        json_array_append_new(paths, json_string(path));
    }
    transfer_start(stream, &kind, (const char *[]){"zip", NULL}, -1, paths);
}
