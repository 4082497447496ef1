#include "images/guest/held_inodes.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>

#include "images/guest/guest.h"
#include "images/guest/processes.h"

static void inode_add(struct held_inodes *held, ino_t inode)
{
    if ((held->count & (held->count - 1)) == 0) /* it is full at each power of two */
        held->inodes = xrealloc(held->inodes, MAX(2 * held->count, 1) * sizeof inode);
    held->inodes[held->count++] = inode;
}

static void open_files_add(struct held_inodes *held, pid_t pid, dev_t device)
{
    scoped_free char *path = xasprintf("/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    struct stat status;

    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            status.st_dev == device)
            inode_add(held, status.st_ino);
    }
    closedir(folder);
}

/* Each line is "START-END MODE OFFSET DEVICE INODE PATH", and a shared mapping's mode ends in "s".
 * On Btrfs the device is not the one that stat() gives, so the path decides. */
static void mapped_files_add(struct held_inodes *held, pid_t pid)
{
    scoped_free char *path = xasprintf("/proc/%d/maps", pid);
    scoped_free char *line = NULL;
    FILE *maps = fopen(path, "re");
    size_t capacity = 0;

    if (!maps)
        return;
    while (getline(&line, &capacity, maps) > 0) {
        const char *field = strstr(line, " " WORKSPACE "/") ? strchr(line, ' ') : NULL;
        if (!field || field[strlen(" rw-")] != 's')
            continue;
        for (int skipped = 0; field && skipped < 3; skipped++)
            field = strchr(field + 1, ' ');
        if (field)
            inode_add(held, strtoull(field, NULL, 10));
    }
    fclose(maps);
}

static int inode_compare(const void *a, const void *b)
{
    ino_t first = *(const ino_t *)a, second = *(const ino_t *)b;

    return (first > second) - (first < second);
}

struct held_inodes held_inodes_list(dev_t device)
{
    struct pid_set processes = processes_list();
    struct held_inodes held = {0};

    /* Descriptors first, since a file is mapped before its descriptor is closed. */
    for (size_t i = 0; i < processes.count; i++) {
        open_files_add(&held, processes.pids[i], device);
        mapped_files_add(&held, processes.pids[i]);
    }
    pid_set_clear(&processes);
    if (held.count > 0)
        qsort(held.inodes, held.count, sizeof *held.inodes, inode_compare);
    return held;
}

bool held_inodes_have(const struct held_inodes *held, ino_t inode)
{
    return held->count > 0 &&
           bsearch(&inode, held->inodes, held->count, sizeof inode, inode_compare) != NULL;
}
