/* Sending files to the sandbox: the user's, and the copies of what cells made in an earlier one. */
#include "agent/tools/workspace.h"
#include "clients/c/digest.h"
#include "common/paths.h"

/* A larger input counts as changed when its time does, to spare reading it twice. */
#define MAX_DIGESTED (64 * MIB)

/* NULL for a file that is too large or cannot be read. The caller frees it. */
static char *digest_of_file(const struct data_place *file)
{
    struct error unreadable;
    size_t size;
    scoped_free char *bytes =
        file->size <= MAX_DIGESTED ? path_read(file->real, MAX_DIGESTED, &size, &unreadable) : NULL;

    return bytes ? xstrdup(digest_of(bytes, size).text) : NULL;
}

/* Tells the user now, and the model with its next message. */
static void workspace_report(struct workspace *workspace, const char *path, const char *what)
{
    scoped_free char *sentence = xasprintf("%s %s", path, what);

    observe(workspace->observer, on_notice, sentence);
    text_format(&workspace->record->news, "%s\n", sentence);
}

/* Of a file that cannot be put back. A session that is not new may have it from its save. */
static void workspace_report_absence(struct workspace *workspace, const char *path, const char *why)
{
    scoped_free char *what = xasprintf(
        "%s: %s.", workspace->session.is_new ? "is missing" : "may be missing or out of date", why);

    workspace_report(workspace, path, what);
}

struct transfer {
    const struct observer *observer;
    const char *name;
};

static void transfer_show(int64_t done, int64_t total, void *arg)
{
    const struct transfer *transfer = arg;

    observe(transfer->observer, on_progress, transfer->name, done, total);
}

static bool workspace_send(struct workspace *workspace, const char *source, const char *path,
                           struct error *err)
{
    struct transfer transfer = {workspace->observer, path_last_name(path)};

    return remote_upload(&workspace->session, source, path, transfer_show, &transfer, err);
}

bool workspace_upload(struct workspace *workspace, const char *root, const char *name,
                      struct error *err)
{
    scoped_data_place file = {0};

    if (!data_resolve(root, name, &file, err))
        return false;
    scoped_free char *path = xasprintf(SANDBOX_DATA "/%s", file.name);
    if (!remote_check_room(&workspace->session, file.name, file.size, err) ||
        !workspace_send(workspace, file.real, path, err))
        return false;

    scoped_free char *digest = digest_of_file(&file);
    struct upload upload = {.path = path,
                            .root = root,
                            .name = file.name,
                            .size = file.size,
                            .modified_ms = file.modified_ms,
                            .digest = digest};
    record_set_upload(workspace->record, &upload);
    workspace_forget_copy(workspace, path);
    return true;
}

static bool upload_has_changed(const struct upload *upload, const struct data_place *file)
{
    if (file->size != upload->size)
        return true;
    if (file->modified_ms == upload->modified_ms)
        return false;
    scoped_free char *digest = digest_of_file(file);
    return !equal(digest, upload->digest);
}

/* Takes the upload by value, since sending it again changes the record. */
static bool workspace_renew_upload(struct workspace *workspace, struct upload upload,
                                   bool is_filling, struct error *err)
{
    /* An edit that we have no copy of may still be in a session that is not new. */
    bool was_edited = is_filling && workspace->session.is_new
                          ? record_copy_of(workspace->record, upload.path) != NULL
                          : record_was_made(workspace->record, upload.path);
    scoped_data_place file = {0};

    if (!data_resolve(upload.root, upload.name, &file, err) || file.is_folder) {
        if (is_filling && !was_edited)
            workspace_report_absence(workspace, upload.path, "its source is no longer on the disk");
        return true;
    }
    bool has_changed = upload_has_changed(&upload, &file);
    if (has_changed && was_edited)
        workspace_report(workspace, upload.path,
                         "has changed on the user's disk, but the sandbox keeps the version that a "
                         "cell wrote. upload_file would replace it.");
    if (was_edited || !(has_changed || is_filling))
        return true;
    if (!workspace_upload(workspace, upload.root, upload.name, err))
        return false;
    if (has_changed)
        workspace_report(workspace, upload.path,
                         "has changed on the user's disk and was uploaded again. Earlier results "
                         "from it are out of date.");
    return true;
}

static bool workspace_renew_uploads(struct workspace *workspace, bool is_filling, struct error *err)
{
    for (size_t i = 0; i < workspace->record->upload_count; i++) {
        if (!workspace_renew_upload(workspace, workspace->record->uploads[i], is_filling, err))
            return false;
    }
    return true;
}

bool workspace_refresh(struct workspace *workspace, struct error *err)
{
    return workspace_renew_uploads(workspace, false, err);
}

bool workspace_put_back(struct workspace *workspace, struct error *err)
{
    const struct made_file *file;

    if (!workspace_renew_uploads(workspace, true, err))
        return false;
    TAILQ_FOREACH(file, &workspace->record->made, link) {
        scoped_free char *copy = workspace_copy_path(workspace, file->path);
        if (!copy || access(copy, R_OK) != 0)
            workspace_report_absence(workspace, file->path, "no copy of it was kept");
        else if (!workspace_send(workspace, copy, file->path, err))
            return false;
    }
    return true;
}
