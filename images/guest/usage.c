#include "images/guest/usage.h"

#include <fcntl.h>
#include <sys/statvfs.h>

#include "images/guest/requests.h"

#define CGROUP "/sys/fs/cgroup/"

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

bool small_file_write(const char *path, const char *text)
{
    scoped_fd fd = small_file_open(path, O_WRONLY);

    return fd >= 0 && write(fd, text, strlen(text)) > 0;
}

int64_t text_field(const char *text, const char *name)
{
    for (const char *line = text; line; line = strchr(line, '\n'), line += line != NULL) {
        if (starts_with(line, name))
            return strtoll(line + strlen(name), NULL, 10);
    }
    return 0;
}

static bool is_version_2(void)
{
    static int version;

    if (!version)
        version = access(CGROUP "cgroup.controllers", F_OK) == 0 ? 2 : 1;
    return version == 2;
}

static int64_t field_read(const char *path, const char *name)
{
    char text[4096];

    return small_file_read(path, text, sizeof text) ? text_field(text, name) : 0;
}

int64_t usage_oom_kills(void)
{
    return field_read(is_version_2() ? CGROUP "memory.events" : CGROUP "memory/memory.oom_control",
                      "oom_kill ");
}

/* Leaves out the page cache, which the kernel can take back. */
int64_t usage_memory_bytes(void)
{
    const char *path = is_version_2() ? CGROUP "memory.stat" : CGROUP "memory/memory.stat";

    return field_read(path, is_version_2() ? "anon " : "rss ") + field_read(path, "shmem ");
}

int64_t usage_room_for_files(void)
{
    const int64_t margin = 16 * MIB;
    int64_t limit = field_read(
        is_version_2() ? CGROUP "memory.max" : CGROUP "memory/memory.limit_in_bytes", "");

    return limit > 0 ? MAX(limit - usage_memory_bytes() - margin, 0) : INT64_MAX;
}

int64_t usage_cpu_us(void)
{
    return is_version_2() ? field_read(CGROUP "cpu.stat", "usage_usec ")
                          : field_read(CGROUP "cpuacct/cpuacct.usage", "") / 1000;
}

void request_usage(struct stream *stream, json_t *request)
{
    struct statvfs disk = {0};

    statvfs(WORKSPACE, &disk);
    json_int_t disk_used = (json_int_t)((disk.f_blocks - disk.f_bfree) * disk.f_frsize);
    stream_reply(stream,
                 json_pack("{s:I,s:I,s:I}", "memory_bytes", (json_int_t)usage_memory_bytes(),
                           "cpu_us", (json_int_t)usage_cpu_us(), "workspace_bytes", disk_used));
}
