#include "images/guest/footprint.h"

#include <dirent.h>
#include <fcntl.h>

#include "images/guest/held_files.h"
#include "images/guest/host_mounts.h"
#include "images/guest/processes.h"

enum { BLOCK = 512, MOST_DELETED = 4096 };

static struct {
    dev_t device;
    struct stat *datasets;
    size_t dataset_count;
} workspace;

struct tally {
    struct footprint footprint;
    ino_t deleted[MOST_DELETED]; /* past that many, one that is open twice counts twice */
    size_t deleted_count;
};

void footprint_start(void)
{
    scoped_json *mounts = host_mounts_list();
    struct stat status;

    if (stat(WORKSPACE, &status) == 0)
        workspace.device = status.st_dev;
    workspace.datasets = xcalloc(json_array_size(mounts), sizeof status);
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        if (stat(json_string_value(json_array_get(mounts, i)), &status) == 0)
            workspace.datasets[workspace.dataset_count++] = status;
    }
}

bool is_dataset_root(const struct stat *status)
{
    for (size_t i = 0; i < workspace.dataset_count; i++) {
        const struct stat *dataset = &workspace.datasets[i];
        if (status->st_ino == dataset->st_ino && status->st_dev == dataset->st_dev)
            return true;
    }
    return false;
}

static DIR *folder_open(int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    return fd < 0 ? NULL : fdopendir(fd);
}

static void entry_add(struct footprint *footprint, int parent, const char *name, int depth)
{
    const mode_t open_mode = S_IRUSR | S_IXUSR;
    struct stat status;

    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) != 0 || is_dataset_root(&status))
        return;
    footprint->entries++;
    if (!S_ISDIR(status.st_mode)) {
        footprint->bytes += status.st_blocks * BLOCK / (int64_t)MAX(status.st_nlink, 1);
        return;
    }
    footprint->bytes += status.st_blocks * BLOCK;
    if (depth == DEEPEST_FOOTPRINT) {
        footprint->is_partial = true;
        return;
    }
    bool is_closed = (status.st_mode & open_mode) != open_mode;
    if (is_closed && fchmodat(parent, name, status.st_mode | open_mode, 0) != 0)
        return;
    DIR *folder = folder_open(parent, name);
    if (!folder)
        return;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder)) {
        if (!equal(entry->d_name, ".") && !equal(entry->d_name, ".."))
            entry_add(footprint, dirfd(folder), entry->d_name, depth + 1);
    }
    if (is_closed)
        fchmod(dirfd(folder), status.st_mode);
    closedir(folder);
}

static void deleted_add(struct tally *tally, dev_t device, ino_t inode, int64_t bytes)
{
    if (device != workspace.device)
        return;
    for (size_t i = 0; i < tally->deleted_count; i++) {
        if (tally->deleted[i] == inode)
            return;
    }
    if (tally->deleted_count < MOST_DELETED)
        tally->deleted[tally->deleted_count++] = inode;
    tally->footprint.bytes += bytes;
}

static void open_file_add(const struct stat *status, void *tally)
{
    if (status->st_nlink == 0)
        deleted_add(tally, status->st_dev, status->st_ino, status->st_blocks * BLOCK);
}

/* A file that is only mapped cannot be asked for its size, so the mapping's stands in. */
static void mapping_add(const struct mapping *mapping, void *tally)
{
    if (mapping->is_deleted)
        deleted_add(tally, mapping->device, mapping->inode, mapping->length);
}

struct footprint footprint_measure(void)
{
    struct pid_set processes = processes_list();
    struct tally tally = {0};

    entry_add(&tally.footprint, AT_FDCWD, WORKSPACE, 0);
    for (size_t i = 0; i < processes.count; i++)
        open_files_visit(processes.pids[i], open_file_add, &tally);
    for (size_t i = 0; i < processes.count; i++)
        mappings_visit(processes.pids[i], mapping_add, &tally);
    pid_set_clear(&processes);
    return tally.footprint;
}
