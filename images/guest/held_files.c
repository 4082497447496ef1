#include "images/guest/held_files.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "images/guest/guest.h"

void open_files_visit(pid_t pid, open_file_fn *visit, void *arg)
{
    scoped_free char *path = xasprintf("/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    struct stat status;

    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            visit(&status, arg);
    }
    closedir(folder);
}

/* "START-END MODE OFFSET MAJOR:MINOR INODE PATH". A shared mapping's mode ends in "s". */
static struct mapping mapping_parse(char *line)
{
    char *at;
    uint64_t start = strtoull(line, &at, 16), end = strtoull(at + 1, &at, 16);
    bool is_shared = at[strlen(" rw-")] == 's';

    strtoull(at + strlen(" rw-s"), &at, 16);
    unsigned major = strtoul(at, &at, 16), minor = strtoul(at + 1, &at, 16);
    return (struct mapping){.device = makedev(major, minor),
                            .inode = strtoull(at, NULL, 10),
                            .length = (int64_t)(end - start),
                            .is_shared = is_shared,
                            .is_deleted = ends_with(line, " (deleted)\n")};
}

void mappings_visit(pid_t pid, mapping_fn *visit, void *arg)
{
    scoped_free char *path = xasprintf("/proc/%d/maps", pid);
    scoped_free char *line = NULL;
    FILE *maps = fopen(path, "re");
    size_t capacity = 0;

    if (!maps)
        return;
    while (getline(&line, &capacity, maps) > 0) {
        if (strstr(line, " " WORKSPACE "/")) {
            struct mapping mapping = mapping_parse(line);
            visit(&mapping, arg);
        }
    }
    fclose(maps);
}
