#include "images/guest/usage.h"

#include <sys/statvfs.h>

#include "images/guest/disk.h"
#include "images/guest/requests.h"
#include "images/guest/small_file.h"

static bool keeps_reserve;
static int64_t own_oom_kills;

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

    return small_file_reread(path, text, sizeof text) ? text_field(text, name) : 0;
}

int64_t usage_oom_kills(void)
{
    return field_read(is_version_2() ? CGROUP "memory.events" : CGROUP "memory/memory.oom_control",
                      "oom_kill ") +
           own_oom_kills;
}

void usage_count_oom_kill(void)
{
    own_oom_kills++;
}

/* Leaves out the page cache, which the kernel can take back. */
int64_t usage_memory_bytes(void)
{
    const char *path = is_version_2() ? CGROUP "memory.stat" : CGROUP "memory/memory.stat";
    char text[4096];

    small_file_read(path, text, sizeof text);
    return text_field(text, is_version_2() ? "anon " : "rss ") + text_field(text, "shmem ");
}

int64_t usage_unreclaimable_bytes(void)
{
    /* Version 1 has only the first two, and version 2 all but the first. */
    static const char *const kinds[] = {
        "rss ", "shmem ", "anon ", "pagetables ", "kernel_stack ", "sock ", "slab_unreclaimable "};
    char text[4096];
    int64_t total = 0;

    small_file_read(is_version_2() ? CGROUP "memory.stat" : CGROUP "memory/memory.stat", text,
                    sizeof text);
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        total += text_field(text, kinds[i]);
    return total;
}

int64_t usage_hard_memory_limit(void)
{
    int64_t limit = field_read(
        is_version_2() ? CGROUP "memory.max" : CGROUP "memory/memory.limit_in_bytes", "");

    return limit > 0 ? limit : INT64_MAX;
}

void usage_keep_reserve(void)
{
    keeps_reserve = true;
}

int64_t usage_memory_reserve(int64_t hard_limit)
{
    return keeps_reserve ? MIN(16 * MIB + hard_limit / 32, 128 * MIB) : 0;
}

int64_t usage_memory_limit(void)
{
    int64_t limit = usage_hard_memory_limit();

    return limit - usage_memory_reserve(limit);
}

int64_t usage_room_in_memory(void)
{
    const int64_t margin = 16 * MIB;

    return MAX(usage_memory_limit() - usage_memory_bytes() - margin, 0);
}

int64_t usage_room_for_files(void)
{
    int64_t room = disk_is_workspace() ? disk_room(true) : usage_room_in_memory();

    return MAX(room, 0);
}

int64_t usage_cpu_us(void)
{
    return is_version_2() ? field_read(CGROUP "cpu.stat", "usage_usec ")
                          : field_read(CGROUP "cpuacct/cpuacct.usage", "") / 1000;
}

static int64_t workspace_bytes(void)
{
    struct statvfs mount = {0};

    if (disk_is_workspace()) {
        disk_room(false);
        return disk_used();
    }
    statvfs(WORKSPACE, &mount);
    return (int64_t)((mount.f_blocks - mount.f_bfree) * mount.f_frsize);
}

void request_usage(struct stream *stream, json_t *request)
{
    stream_reply(stream,
                 json_pack("{s:I,s:I,s:I}", "memory_bytes", (json_int_t)usage_memory_bytes(),
                           "cpu_us", (json_int_t)usage_cpu_us(), "workspace_bytes",
                           (json_int_t)workspace_bytes()));
}
