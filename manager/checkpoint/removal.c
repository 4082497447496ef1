#include <errno.h>

#include "common/log.h"
#include "manager/checkpoint/lineage.h"

struct removal {
    struct step step;
    struct lineage *lineage;
    char *path; /* NULL once it is unlinked, for the name may then be used again */
    bool is_off_disk;
    void (*done)(void *arg);
    void *arg;
};

static void removal_run(struct step *step)
{
    struct removal *removal = (struct removal *)step;
    struct error err;

    if (removal->path && access(removal->path, F_OK) == 0) {
        lineage_disturb(removal->lineage, &err);
        if (unlink(removal->path) != 0)
            log_error("storage.not_removed", "file", removal->path, "problem", strerror(errno));
    }
    free(removal->path);
    removal->path = NULL;
    removal->is_off_disk = lineage_tidy(removal->lineage);
}

static void removal_finish(struct step *step)
{
    struct removal *removal = (struct removal *)step;

    if (!removal->is_off_disk) {
        lineage_park(removal->lineage, step);
        return;
    }
    lineage_release(removal->lineage);
    if (removal->done)
        removal->done(removal->arg);
    free(removal);
}

void checkpoint_remove(struct vault *vault, const struct checkpoint_address *address,
                       void (*done)(void *arg), void *arg)
{
    struct lineage *lineage = lineage_hold(vault, address);
    struct removal *removal = xcalloc(1, sizeof *removal);

    *removal = (struct removal){.step = {.run = removal_run, .finish = removal_finish},
                                .lineage = lineage,
                                .path = manifest_path(lineage->folder, address->name),
                                .done = done,
                                .arg = arg};
    lineage_submit(lineage, &removal->step);
}
