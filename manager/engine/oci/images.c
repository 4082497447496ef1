/* Unpacks each image once, and removes those that no daemon has asked for lately. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/log.h"
#include "manager/engine/oci/image_source.h"
#include "manager/engine/oci/internal.h"
#include "manager/engine/oci/root.h"
#include "manager/engine/oci/tree.h"

/* A daemon asks for each of its images four times a minute. */
enum { UNWANTED_AFTER_MS = 10 * 60 * 1000, TURN_POLL_US = 100000 };

/* Docker gives every container these, and programs expect them. */
static bool usual_files_add(int root)
{
    static const char *const names[] = {"hosts", "hostname", "resolv.conf"};
    scoped_fd folder = openat(root, "etc", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    for (size_t i = 0; folder >= 0 && i < COUNT_OF(names); i++) {
        if (!tree_remove(folder, names[i]) || mknodat(folder, names[i], S_IFREG, 0) != 0 ||
            fchmodat(folder, names[i], 0644, 0) != 0)
            return false;
    }
    return true;
}

/* The record comes last, once the files would outlast a power cut. */
static bool image_unpack(const struct saved_image *saved, const char *entry,
                         const atomic_bool *gives_up, struct error *err)
{
    scoped_free char *data = xasprintf("%s/" DATA, entry);

    if (mkdir(entry, 0700) != 0 || mkdir(data, 0755) != 0 || chmod(data, 0755) != 0)
        return error_set(err, ERR_INTERNAL, "cannot make %s: %s", data, strerror(errno));
    scoped_fd root = open(data, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!saved_image_unpack(saved, root, gives_up, err))
        return false;
    if (!usual_files_add(root) || syncfs(root) != 0)
        return error_set(err, ERR_INTERNAL, "cannot write %s: %s", data, strerror(errno));
    return record_write(entry, saved->settings, err);
}

/* Daemons that share a root take turns. -1 if this one is stopping. */
static int turn_await(const struct oci *oci)
{
    scoped_free char *shelf = root_entry(oci->root, IMAGES, "");
    int fd = open(shelf, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0) {
        if (oci->is_closing)
            fd_release(&fd);
        else
            usleep(TURN_POLL_US);
    }
    return fd;
}

static json_t *image_obtain(struct job *job, const struct image_source *source,
                            struct image_offer *offer, const char *entry)
{
    log_info("image.unpacking", "image", job->subject, "id", offer->id);
    scoped_fd turn = turn_await(job->oci);
    json_t *settings = record_read(entry);
    struct error ignored;

    if (settings)
        return settings;
    if (turn < 0) {
        error_set(&job->err, ERR_UNAVAILABLE, "cannot lock the images in %s", job->oci->root);
        return NULL;
    }
    if (!entry_discard(entry, &job->err) || !image_offer_fetch(source, offer, &job->err) ||
        !image_unpack(&offer->saved, entry, source->gives_up, &job->err)) {
        entry_discard(entry, &ignored);
        error_prefix(&job->err, "image %s", job->subject);
        log_warn("image.not_unpacked", "problem", job->err.text);
        return NULL;
    }
    log_info("image.unpacked", "image", job->subject, "folder", entry);
    return json_incref(offer->saved.settings);
}

/* Not soon after the start, when our own images may be yet to be asked for. */
static void unwanted_discard(const struct oci *oci)
{
    scoped_free char *shelf = root_entry(oci->root, IMAGES, "");
    scoped_fd turn = open(shelf, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (monotonic_ms() - oci->opened_at_ms >= UNWANTED_AFTER_MS &&
        flock(turn, LOCK_EX | LOCK_NB) == 0)
        root_discard_untouched(oci->root, IMAGES, UNWANTED_AFTER_MS);
}

static bool image_run(struct job *job)
{
    const struct oci *oci = job->oci;
    struct image_source source = {oci->archives, oci->root, &oci->is_closing};
    struct image_offer offer;

    if (image_offer_find(&source, job->subject, &offer, &job->err)) {
        scoped_free char *entry = root_image(oci->root, offer.id);
        scoped_json *settings = record_read(entry);
        if (!settings)
            settings = image_obtain(job, &source, &offer, entry);
        if (settings) {
            utimensat(AT_FDCWD, entry, NULL, 0);
            job->result = json_pack("{s:s,s:O*}", "id", offer.id, "program",
                                    json_array_get(json_object_get(settings, "Entrypoint"), 0));
            unwanted_discard(oci);
        }
    }
    image_offer_clear(&offer);
    return job->result != NULL;
}

static void image_answer(struct job *job, const struct error *err)
{
    const json_t *found = err ? NULL : job->result;
    struct engine_image image = {.id = json_get_text(found, "id", ""),
                                 .starts_guest =
                                     equal(json_get_text(found, "program", NULL), GUEST_PROGRAM)};

    job->done.image(image, err, job->arg);
}

void oci_image(struct engine *engine, const char *image, engine_image_fn *done, void *arg)
{
    static const struct job_kind kind = {image_run, image_answer, SLOW_JOB};

    job_submit(job_new(engine, &kind, image, (union engine_callback){.image = done}, arg),
               &((struct oci *)engine)->images);
}
