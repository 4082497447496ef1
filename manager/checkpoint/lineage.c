#include "manager/checkpoint/lineage.h"

#include <errno.h>
#include <fcntl.h>

#include "common/log.h"
#include "manager/checkpoint/accounts.h"
#include "manager/checkpoint/census.h"
#include "manager/checkpoint/disk.h"

enum { FOLDER_DEPTH = 4 }; /* checkpoints/INSTANCE/TENANT/LINEAGE */

struct lineage *lineage_hold(struct vault *vault, const struct checkpoint_address *address)
{
    scoped_free char *folder =
        xasprintf("%s/%s/%s", vault->folder, address->tenant, address->lineage);
    struct lineage *lineage;

    HASH_FIND_STR(vault->lineages, folder, lineage);
    if (!lineage) {
        lineage = xcalloc(1, sizeof *lineage);
        *lineage = (struct lineage){.vault = vault,
                                    .tenant = xstrdup(address->tenant),
                                    .user = xstrdup_or_null(address->user),
                                    .name = xstrdup(address->lineage),
                                    .folder = xstrdup(folder)};
        TAILQ_INIT(&lineage->parked);
        HASH_ADD_STR(vault->lineages, folder, lineage);
    }
    lineage->holders++;
    return lineage;
}

void lineage_release(struct lineage *lineage)
{
    struct step *step, *next;

    TAILQ_FOREACH_REMOVING(step, next, &lineage->parked, link) {
        TAILQ_REMOVE(&lineage->parked, step, link);
        lineage_submit(lineage, step);
    }
    if (--lineage->holders)
        return;
    HASH_DEL(lineage->vault->lineages, lineage);
    sodium_memzero(&lineage->keys, sizeof lineage->keys);
    free(lineage->tenant);
    free(lineage->user);
    free(lineage->name);
    free(lineage->folder);
    free(lineage);
}

void lineage_submit(struct lineage *lineage, struct step *step)
{
    workers_submit(lineage->vault->workers, &lineage->lane, step);
}

void lineage_park(struct lineage *lineage, struct step *step)
{
    TAILQ_INSERT_TAIL(&lineage->parked, step, link);
}

void lineage_load_keys(struct lineage *lineage)
{
    lineage->keys = storage_key_derive(lineage->vault->key, lineage->tenant, lineage->name);
}

/* Makes the last `depth` folders of the path, so that they outlast a power cut. */
static bool folders_make(const char *path, int depth, struct error *err)
{
    scoped_free char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));

    if (depth > 1 && !folders_make(parent, depth - 1, err))
        return false;
    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return disk_failed(err, "make", path);
    return disk_sync_folder(parent, err);
}

bool lineage_make_folder(struct lineage *lineage, struct error *err)
{
    return access(lineage->folder, F_OK) == 0 || folders_make(lineage->folder, FOLDER_DEPTH, err);
}

static int64_t lineage_measure(const struct lineage *lineage)
{
    scoped_folder *listing = opendir(lineage->folder);
    struct stat status;
    int64_t bytes = 0;

    for (const char *file = folder_next(listing); file; file = folder_next(listing)) {
        if (fstatat(dirfd(listing), file, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += disk_bytes(&status);
    }
    return bytes;
}

bool lineage_disturb(struct lineage *lineage, struct error *err)
{
    scoped_free char *mark = xasprintf("%s/" UNTIDY_MARK, lineage->folder);

    if (!lineage->is_measured)
        lineage->charged = lineage_measure(lineage);
    lineage->is_measured = lineage->is_untidy = true;
    scoped_fd fd = open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    return fd >= 0 || disk_failed(err, "write", mark);
}

bool lineage_charge(struct lineage *lineage, int64_t bytes, const struct storage_limits *limits)
{
    if (!accounts_add(lineage->vault->accounts, lineage->tenant, lineage->user,
                      bytes - lineage->charged, limits ? *limits : (struct storage_limits){0}))
        return false;
    lineage->charged = bytes;
    return true;
}

/* Adds those that were replaced or removed while they are read, and says if there are any. */
static bool census_add_unlinked(struct census *census, struct lineage *lineage)
{
    struct manifest *manifest;
    struct stat status;
    bool has_any = false;

    LIST_FOREACH(manifest, &lineage->being_read, link) {
        if (fstat(manifest->fd, &status) != 0 || status.st_nlink == 0) {
            census_add(census, manifest);
            has_any = true;
        }
    }
    return has_any;
}

static void lineage_mark_tidy(struct lineage *lineage, bool is_empty)
{
    scoped_free char *mark = xasprintf("%s/" UNTIDY_MARK, lineage->folder);

    unlink(mark);
    if (is_empty)
        rmdir(lineage->folder);
    lineage->is_untidy = false;
}

bool lineage_tidy(struct lineage *lineage)
{
    struct census census = {0};
    struct error err;

    if (lineage->drafts || !lineage->is_untidy)
        return !lineage->drafts;
    lineage_load_keys(lineage);
    census_add_folder(&census, lineage->folder, &lineage->keys, NULL);
    bool is_held_back = census_add_unlinked(&census, lineage);
    /* First, or a power cut could bring back a manifest whose pieces are gone. */
    if (disk_sync_folder(lineage->folder, &err))
        census_enforce(&census, lineage->folder);
    else
        census.is_unsure = true;
    if (census.is_unsure)
        log_warn("storage.not_tidied", "folder", lineage->folder);
    else if (!is_held_back)
        lineage_mark_tidy(lineage, census.manifests == 0);
    lineage_charge(lineage, lineage_measure(lineage), NULL);
    census_clear(&census);
    return !is_held_back;
}
