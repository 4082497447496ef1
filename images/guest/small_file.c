#include "images/guest/small_file.h"

#include <fcntl.h>

#include "common/wire/base.h"

/* These are read for every cell. A path from the root would cross the image's file system, which
 * under some storage drivers is a round trip to another process. */
static int small_file_open(const char *path, int flags)
{
    static struct {
        const char *prefix;
        int fd;
    } folders[] = {{"/proc/", -1}, {CGROUP, -1}};

    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!starts_with(path, folders[i].prefix))
            continue;
        if (folders[i].fd < 0)
            folders[i].fd = open(folders[i].prefix, O_PATH | O_CLOEXEC);
        return openat(folders[i].fd, path + strlen(folders[i].prefix), flags | O_CLOEXEC);
    }
    return open(path, flags | O_CLOEXEC);
}

bool small_file_read(const char *path, char *text, size_t size)
{
    scoped_fd fd = small_file_open(path, O_RDONLY);
    ssize_t count = fd < 0 ? -1 : read(fd, text, size - 1);

    text[MAX(count, 0)] = '\0';
    return count > 0;
}

bool small_file_reread(const char *path, char *text, size_t size)
{
    static struct {
        const char *path;
        int fd;
    } kept[8];
    size_t i = 0;

    while (i < COUNT_OF(kept) && kept[i].path && !equal(kept[i].path, path))
        i++;
    if (i == COUNT_OF(kept))
        return small_file_read(path, text, size);
    if (!kept[i].path)
        kept[i].fd = small_file_open(path, O_RDONLY);
    kept[i].path = kept[i].fd < 0 ? NULL : path;
    ssize_t count = kept[i].fd < 0 ? -1 : pread(kept[i].fd, text, size - 1, 0);

    text[MAX(count, 0)] = '\0';
    return count > 0;
}

bool small_file_read_at(const char *path, int64_t offset, void *bytes, size_t size)
{
    scoped_fd fd = small_file_open(path, O_RDONLY);

    return fd >= 0 && pread(fd, bytes, size, offset) == (ssize_t)size;
}

bool small_file_write(const char *path, const char *text)
{
    scoped_fd fd = small_file_open(path, O_WRONLY);

    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

int64_t text_field(const char *text, const char *name)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += strspn(line, "\n");
        if (starts_with(line, name))
            return strtoll(line + strlen(name), NULL, 10);
    }
    return 0;
}
