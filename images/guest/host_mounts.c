#include "images/guest/host_mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MOUNTS_VARIABLE "PADDOCK_HOST_MOUNTS"

/* Landlock's rights that are newer than some hosts' headers, and the versions that added them. */
#define RIGHT_TO_MOVE (UINT64_C(1) << 13)
#define RIGHT_TO_CONNECT (UINT64_C(1) << 16)
enum { VERSION_WITH_MOVE = 2, VERSION_WITH_CONNECT = 9 };

/* Every sandbox searches as it starts, so a huge or slow dataset is searched only so far. */
enum { MOST_ENTRIES = 100000, LONGEST_SEARCH_MS = 3000 };

struct search {
    bool for_sockets, for_fifos;
    size_t entries;
    int64_t deadline_ms;
};

static char *found_path;
static const char *found_kind;

static bool allow(int ruleset, const char *folder, uint64_t rights)
{
    scoped_fd fd = open(folder, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = fd};

    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

/* The rights that are now restricted. Sockets that the sandbox makes itself stay within its reach.
 * Any ruleset forbids moving files between folders, unless it can grant that by name. */
static uint64_t restrict_rights(void)
{
    static const char *const writable[] = {WORKSPACE, "/tmp", "/dev", "/proc"};
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    struct landlock_ruleset_attr restricted = {
        .handled_access_fs = LANDLOCK_ACCESS_FS_WRITE_FILE | RIGHT_TO_MOVE |
                             (version >= VERSION_WITH_CONNECT ? RIGHT_TO_CONNECT : 0)};

    if (version < VERSION_WITH_MOVE)
        return 0;
    scoped_fd ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &restricted, sizeof restricted, 0);
    bool is_ready = ruleset >= 0 && allow(ruleset, "/", RIGHT_TO_MOVE);

    for (size_t i = 0; i < COUNT_OF(writable); i++)
        is_ready = is_ready && allow(ruleset, writable[i], LANDLOCK_ACCESS_FS_WRITE_FILE);
    if (!is_ready || syscall(SYS_landlock_restrict_self, ruleset, 0) != 0)
        return 0;
    return restricted.handled_access_fs;
}

/* Adds `path` to the folders that are still to be read, if it is one. */
static void examine(const struct search *search, const char *path, json_t *folders)
{
    struct stat status;

    if (lstat(path, &status) != 0)
        return;
    bool is_sought = (search->for_sockets && S_ISSOCK(status.st_mode)) ||
                     (search->for_fifos && S_ISFIFO(status.st_mode));
    if (S_ISDIR(status.st_mode)) {
        json_array_append_new(folders, json_string_nocheck(path));
    } else if (is_sought && access(path, W_OK) == 0) {
        found_path = utf8_repair(path, strlen(path), NULL);
        found_kind = S_ISSOCK(status.st_mode) ? "unix socket" : "FIFO";
    }
}

static bool search_goes_on(const struct search *search)
{
    return !found_path && search->entries < MOST_ENTRIES && monotonic_ms() < search->deadline_ms;
}

static void search_folder(struct search *search, const char *path, json_t *folders)
{
    DIR *folder = opendir(path);

    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry && search_goes_on(search);
         entry = readdir(folder)) {
        search->entries++;
        if (entry->d_type == DT_REG || equal(entry->d_name, ".") || equal(entry->d_name, ".."))
            continue;
        scoped_free char *child = xasprintf("%s/%s", path, entry->d_name);
        examine(search, child, folders);
    }
    closedir(folder);
}

/* Breadth first, since programs keep their sockets near the top of their folders. */
static void search_mount(const char *mount, uint64_t restricted)
{
    scoped_free char *real = realpath(mount, NULL); /* /mnt/data leads into the workspace */
    struct search search = {
        .for_sockets = !(restricted & RIGHT_TO_CONNECT),
        /* The right to write in the workspace extends to whatever is mounted in it. */
        .for_fifos = !restricted || starts_with(real, WORKSPACE "/"),
        .deadline_ms = monotonic_ms() + LONGEST_SEARCH_MS,
    };
    scoped_json *folders = json_array();

    if (search.for_sockets || search.for_fifos)
        examine(&search, mount, folders);
    for (size_t i = 0; i < json_array_size(folders) && search_goes_on(&search); i++)
        search_folder(&search, json_string_value(json_array_get(folders, i)), folders);
}

json_t *host_mounts_list(void)
{
    const char *variable = getenv(MOUNTS_VARIABLE);

    return variable ? json_loads(variable, 0, NULL) : NULL;
}

bool host_mounts_seal(void)
{
    scoped_json *mounts = host_mounts_list();

    if (!mounts)
        return true;
    uint64_t restricted = restrict_rights();

    unsetenv(MOUNTS_VARIABLE);
    for (size_t i = 0; i < json_array_size(mounts) && !found_path; i++)
        search_mount(json_string_value(json_array_get(mounts, i)), restricted);
    return !found_path;
}

void host_mounts_refuse(struct stream *stream, json_t *request)
{
    stream_fail(stream, "unavailable",
                "%.200s is a %s, through which code could write to the host though the mount is "
                "read-only; move it out of the dataset, or deny uid %d the right to write to it",
                found_path, found_kind, (int)getuid());
}
