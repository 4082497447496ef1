#include "manager/checkpoint/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>

#include "common/units.h"

bool disk_failed(struct error *err, const char *verb, const char *path)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return error_set(err, ERR_UNAVAILABLE,
                         "the host's disk is full, so %s cannot be written; free some space there, "
                         "or delete sessions and checkpoints",
                         path);
    return error_set(err, ERR_UNAVAILABLE,
                     "cannot %s %s: %s; check the disk and the state folder's permissions", verb,
                     path, strerror(errno));
}

bool disk_damaged(struct error *err, const char *path, const char *how)
{
    return error_set(err, ERR_CONFLICT,
                     "the save is damaged: %s %s; restore that folder from a backup, or delete "
                     "the session or checkpoint",
                     path, how);
}

bool disk_read(int fd, const char *path, void *bytes, size_t size, int64_t offset,
               struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)bytes + done, size - done, offset + (int64_t)done);
        if (count <= 0)
            return count ? disk_failed(err, "read", path) : disk_damaged(err, path, "is cut short");
        done += (size_t)count;
    }
    return true;
}

bool disk_write(int fd, const char *path, const void *bytes, size_t size, int64_t offset,
                struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pwrite(fd, (const char *)bytes + done, size - done, offset + (int64_t)done);
        if (count < 0)
            return disk_failed(err, "write", path);
        done += (size_t)count;
    }
    return true;
}

bool disk_sync_folder(const char *path, struct error *err)
{
    scoped_fd fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    return (fd >= 0 && fsync(fd) == 0) || disk_failed(err, "sync", path);
}

bool disk_has_room(const char *folder, int64_t size, int64_t floor, struct error *err)
{
    struct statvfs disk;

    if (floor == 0)
        return true;
    if (statvfs(folder, &disk) != 0)
        return disk_failed(err, "measure", folder);
    int64_t available = (int64_t)(disk.f_bavail * disk.f_frsize);
    return available - size >= floor ||
           error_set(err, ERR_UNAVAILABLE,
                     "the host's disk has %s free, and %s must stay free; free some space in %s, "
                     "delete sessions and checkpoints, or lower paddockd's --disk-floor",
                     size_text(available).text, size_text(floor).text, folder);
}

const char *folder_next(DIR *folder)
{
    while (folder) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            break;
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, ".."))
            return entry->d_name;
    }
    return NULL;
}
