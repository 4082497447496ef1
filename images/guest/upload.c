/* "file.write": the contents go to a hidden file, which gets its name only when all have come.
 * A refused, cancelled or cut-off upload leaves nothing, not even its folders. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "images/guest/disk.h"
#include "images/guest/entry.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/usage.h"
#include "images/guest/watchers.h"

static const int64_t room_check_interval = 8 * MIB;

struct upload {
    char *path, *temporary;
    int fd;
    bool is_on_disk;
    int64_t size, checked_size;
};

static void upload_closed(struct stream *stream)
{
    struct upload *upload = stream->owner;

    if (upload->fd >= 0) {
        close(upload->fd);
        unlink(upload->temporary);
    }
    free(upload->path);
    free(upload->temporary);
    free(upload);
}

static void refuse_for_space(struct stream *stream, const struct statvfs *disk)
{
    const struct upload *upload = stream->owner;
    double free_bytes = (double)(disk->f_bavail * disk->f_frsize) + (double)upload->size;

    stream_fail(stream, "too_large",
                "%.400s does not fit: the workspace has %.1f MiB free of %.0f MiB; delete files, "
                "or use a policy with a larger limits.workspace",
                upload->path, free_bytes / (double)MIB,
                (double)(disk->f_blocks * disk->f_frsize) / (double)MIB);
}

/* Fails the stream unless `size` more bytes fit in memory. */
static bool memory_allows(struct stream *stream, int64_t size)
{
    const struct upload *upload = stream->owner;
    int64_t room = usage_room_in_memory();

    if (size > room)
        stream_fail(stream, "too_large",
                    "%.400s does not fit: files count as memory, and only %.1f MiB of that is "
                    "free; delete variables or files, or use a policy with a larger limits.memory",
                    upload->path, (double)(room + upload->size) / (double)MIB);
    return size <= room;
}

static bool disk_allows(struct stream *stream, int64_t size, bool is_thorough)
{
    const struct upload *upload = stream->owner;

    if (size <= disk_room(is_thorough))
        return true;
    scoped_free char *refusal = disk_refusal(upload->path, upload->size);
    stream_fail(stream, "too_large", "%s", refusal);
    return false;
}

static bool size_is_allowed(struct stream *stream, int64_t size, const struct statvfs *mount)
{
    if (((struct upload *)stream->owner)->is_on_disk)
        return disk_allows(stream, size, true);
    if ((uint64_t)size > mount->f_bavail * mount->f_frsize) {
        refuse_for_space(stream, mount);
        return false;
    }
    return size < room_check_interval || memory_allows(stream, size);
}

static void upload_data(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct upload *upload = stream->owner;
    struct statvfs disk;

    if (upload->size - upload->checked_size >= room_check_interval) {
        upload->checked_size = upload->size;
        if (upload->is_on_disk ? !disk_allows(stream, 0, false)
                               : !memory_allows(stream, (int64_t)size))
            return;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = write(upload->fd, bytes + done, size - done);
        if (count < 0) {
            if (errno == ENOSPC && fstatvfs(upload->fd, &disk) == 0)
                refuse_for_space(stream, &disk);
            else
                stream_fail_errno(stream, "write", upload->path);
            return;
        }
        done += (size_t)count;
        upload->size += count;
    }
    stream_grant(stream, size);
}

static void upload_end(struct stream *stream)
{
    struct upload *upload = stream->owner;
    scoped_free char *target = path_resolve(upload->path);
    struct stat status;
    bool replaces = stat(target, &status) == 0;
    mode_t mode = replaces ? status.st_mode & 0777 : 0644;

    if (upload->is_on_disk && !disk_allows(stream, 0, true))
        return;
    if (fchmod(upload->fd, mode) != 0 || fstat(upload->fd, &status) != 0 ||
        !path_make_parent(target) || rename(upload->temporary, target) != 0) {
        stream_fail_errno(stream, "write", upload->path);
        return;
    }
    fd_release(&upload->fd);
    watchers_note_upload(target, replaces);
    stream_reply(stream, entry_describe(upload->path, &status));
}

/* Fails the stream unless all are set. */
static bool attributes_set(struct stream *stream, json_t *attributes)
{
    const struct upload *upload = stream->owner;
    const char *name;
    const json_t *value;

    json_object_foreach(attributes, name, value) {
        scoped_free char *key = xasprintf(ATTRIBUTE_PREFIX "%s", name);
        if (fsetxattr(upload->fd, key, json_string_value(value), json_string_length(value), 0) == 0)
            continue;
        if (errno == ENOTSUP)
            stream_fail(stream, "unsupported",
                        "a file's metadata needs Linux 6.6 on the host; write it without any");
        else
            stream_fail_errno(stream, "set the metadata of", upload->path);
        return false;
    }
    return true;
}

void request_file_write(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {
        .data = upload_data, .end = upload_end, .closed = upload_closed};
    char *path = path_for(stream, request, "path", true);
    int64_t size = json_get_integer(request, "size", 0);
    struct statvfs disk;
    struct stat status;

    if (!path)
        return;
    scoped_free char *target = path_resolve(path);
    scoped_free char *folder = path_existing_parent(target);
    struct upload *upload = xcalloc(1, sizeof *upload);
    *upload = (struct upload){
        .path = path, .temporary = xasprintf("%s/" UPLOAD_PREFIX "XXXXXX", folder), .fd = -1};
    stream_adopt(stream, &handler, upload);

    bool exists = stat(target, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        stream_fail(stream, "invalid_request", "cannot write %.512s: it is a folder", path);
        return;
    }
    if (exists || errno == ENOENT)
        upload->fd = mkostemp(upload->temporary, O_CLOEXEC);
    upload->is_on_disk = upload->fd >= 0 && disk_holds(upload->fd);
    if (upload->fd < 0 || fstatvfs(upload->fd, &disk) != 0)
        stream_fail_errno(stream, "write", path);
    else if (size_is_allowed(stream, size, &disk) &&
             attributes_set(stream, json_object_get(request, "attributes")))
        stream_send_event(stream, json_object()); /* accepted: send the contents */
}
