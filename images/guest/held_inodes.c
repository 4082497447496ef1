#include "images/guest/held_inodes.h"

#include "images/guest/guest.h"
#include "images/guest/held_files.h"
#include "images/guest/processes.h"

static void inode_add(struct held_inodes *held, ino_t inode)
{
    if ((held->count & (held->count - 1)) == 0) /* it is full at each power of two */
        held->inodes = xrealloc(held->inodes, MAX(2 * held->count, 1) * sizeof inode);
    held->inodes[held->count++] = inode;
}

static void open_file_add(const struct stat *status, void *arg)
{
    struct held_inodes *held = arg;

    if (S_ISREG(status->st_mode) && status->st_dev == held->device)
        inode_add(held, status->st_ino);
}

static void mapping_add(const struct mapping *mapping, void *held)
{
    if (mapping->is_shared)
        inode_add(held, mapping->inode);
}

static int inode_compare(const void *a, const void *b)
{
    ino_t first = *(const ino_t *)a, second = *(const ino_t *)b;

    return (first > second) - (first < second);
}

struct held_inodes held_inodes_list(dev_t device)
{
    struct pid_set processes = processes_list();
    struct held_inodes held = {.device = device};

    /* Descriptors first, since a file is mapped before its descriptor is closed. */
    for (size_t i = 0; i < processes.count; i++) {
        open_files_visit(processes.pids[i], open_file_add, &held);
        mappings_visit(processes.pids[i], mapping_add, &held);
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
