/* The start: removes what is not wanted or was interrupted, counts the rest, and checks the key.
 * It has the disk to itself, since the workers begin only afterwards. */
#include <fcntl.h>

#include "common/log.h"
#include "manager/checkpoint/disk.h"
#include "manager/checkpoint/lineage.h"

struct sweep {
    struct vault *vault;
    bool key_fits;
    struct error key_problem; /* kind 0 for none */
};

struct spared {
    char *path; /* of its manifest */
    char *user; /* or NULL */
};

static int path_compare(const void *a, const void *b)
{
    return strcmp(((const struct spared *)a)->path, ((const struct spared *)b)->path);
}

void vault_spare(struct vault *vault, const struct checkpoint_address *address)
{
    scoped_free char *folder =
        xasprintf("%s/%s/%s", vault->folder, address->tenant, address->lineage);

    if (powerof2(vault->spared_count))
        vault->spared =
            xrealloc(vault->spared, (2 * vault->spared_count + 1) * sizeof *vault->spared);
    vault->spared[vault->spared_count++] =
        (struct spared){manifest_path(folder, address->name), xstrdup_or_null(address->user)};
}

void vault_forget_spared(struct vault *vault)
{
    while (vault->spared && vault->spared_count) {
        free(vault->spared[--vault->spared_count].path);
        free(vault->spared[vault->spared_count].user);
    }
    free(vault->spared);
    vault->spared = NULL;
}

/* If so, the lineage learns whose it is, which the disk does not say. */
static bool is_spared(struct lineage *lineage, const char *name)
{
    const struct vault *vault = lineage->vault;
    scoped_free char *path = manifest_path(lineage->folder, name);
    const struct spared *found = vault->spared
                                     ? bsearch(&(struct spared){.path = path}, vault->spared,
                                               vault->spared_count, sizeof *found, path_compare)
                                     : NULL;

    if (found && !lineage->user)
        lineage->user = xstrdup_or_null(found->user);
    return found != NULL;
}

static void key_try(struct sweep *sweep, struct lineage *lineage, const char *name)
{
    enum manifest_fault fault;
    struct error err;

    lineage_load_keys(lineage);
    struct manifest *manifest = manifest_open(lineage->folder, name, &lineage->keys, &fault, &err);
    if (manifest)
        sweep->key_fits = true;
    else if (fault == MANIFEST_OTHER_KEY)
        sweep->key_problem = err;
    else if (lineage->keys.is_missing)
        keys_differ(&lineage->keys, lineage->folder, &sweep->key_problem);
    manifest_close(manifest);
}

static void lineage_sweep(struct sweep *sweep, struct lineage *lineage)
{
    scoped_folder *listing = opendir(lineage->folder);
    bool is_wanted = false, is_untidy = false;
    struct stat status;
    struct error err;
    int64_t bytes = 0;

    if (!listing)
        return;
    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        scoped_free char *name = manifest_name(file);

        if (name && !is_spared(lineage, name)) {
            lineage_disturb(lineage, &err);
            unlinkat(dirfd(listing), file, 0);
            is_untidy = true;
            continue;
        }
        if (name && !sweep->key_fits)
            key_try(sweep, lineage, name);
        is_wanted |= name != NULL;
        is_untidy |= equal(file, UNTIDY_MARK);
        if (fstatat(dirfd(listing), file, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += disk_bytes(&status);
    }
    lineage->charged = 0;
    lineage->is_measured = true;
    lineage->is_untidy = is_untidy || !is_wanted;
    lineage_charge(lineage, bytes, NULL);
    lineage_tidy(lineage);
}

static void tenant_sweep(struct sweep *sweep, const char *tenant)
{
    scoped_free char *folder = xasprintf("%s/%s", sweep->vault->folder, tenant);
    scoped_folder *listing = opendir(folder);

    for (const char *name = folder_next(listing); name; name = folder_next(listing)) {
        struct lineage *lineage = lineage_hold(
            sweep->vault, &(struct checkpoint_address){.tenant = tenant, .lineage = name});
        lineage_sweep(sweep, lineage);
        lineage_release(lineage);
    }
    rmdir(folder); /* if it is empty */
}

void vault_sweep(struct vault *vault)
{
    scoped_folder *listing = opendir(vault->folder);
    struct sweep sweep = {.vault = vault};

    if (vault->spared)
        qsort(vault->spared, vault->spared_count, sizeof *vault->spared, path_compare);
    for (const char *tenant = folder_next(listing); tenant; tenant = folder_next(listing))
        tenant_sweep(&sweep, tenant);
    vault_forget_spared(vault);

    vault->has_other_key = !sweep.key_fits && sweep.key_problem.kind;
    if (vault->has_other_key)
        log_error("storage.wrong_key", "problem", sweep.key_problem.text);
    workers_start(vault->workers);
}
