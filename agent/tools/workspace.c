#include "agent/tools/workspace.h"

#include <sodium.h>
#include <sys/stat.h>

#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"
#include "common/paths.h"

/* A larger input counts as changed when its time does, to spare reading it twice. */
#define MAX_DIGESTED (64 * MIB)

struct digest {
    char text[crypto_generichash_BYTES * 2 + 1];
};

static struct digest digest_of(const char *bytes, size_t size)
{
    unsigned char hash[crypto_generichash_BYTES];
    struct digest digest;

    crypto_generichash(hash, sizeof hash, (const unsigned char *)bytes, size, NULL, 0);
    sodium_bin2hex(digest.text, sizeof digest.text, hash, sizeof hash);
    return digest;
}

/* NULL for a file that is too large or cannot be read. */
static json_t *digest_of_file(const struct data_place *file)
{
    struct error unreadable;
    size_t size;
    scoped_free char *bytes =
        file->size <= MAX_DIGESTED ? path_read(file->real, MAX_DIGESTED, &size, &unreadable) : NULL;

    return bytes ? json_string(digest_of(bytes, size).text) : NULL;
}

static json_t *workspace_table(const struct workspace *workspace, const char *name)
{
    if (!json_is_object(json_object_get(workspace->record, name)))
        json_object_set_new(workspace->record, name, json_object());
    return json_object_get(workspace->record, name);
}

/* Tells the user now, and the model with its next message. */
static void workspace_report(struct workspace *workspace, const char *path, const char *what)
{
    scoped_free char *sentence = xasprintf("%s %s", path, what);

    observe(workspace->observer, on_notice, sentence);
    text_format(&workspace->news, "%s\n", sentence);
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

char *workspace_copy_path(const struct workspace *workspace, const char *path)
{
    const char *name = json_get_text(workspace_table(workspace, "made"), path, NULL);

    return name ? xasprintf("%s/%s", workspace->store, name) : NULL;
}

static void workspace_forget_copy(struct workspace *workspace, const char *path)
{
    scoped_free char *copy = workspace_copy_path(workspace, path);

    if (copy)
        unlink(copy);
    json_object_del(workspace_table(workspace, "made"), path);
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

    json_t *upload =
        json_pack("{s:s,s:I,s:I,s:o*}", "name", file.name, "size", (json_int_t)file.size,
                  "modified_ms", (json_int_t)file.modified_ms, "digest", digest_of_file(&file));
    json_set_text(upload, "root", root);
    json_object_set_new(workspace_table(workspace, "uploads"), path, upload);
    workspace_forget_copy(workspace, path);
    return true;
}

static bool upload_has_changed(const json_t *upload, const struct data_place *file)
{
    if (file->size != json_get_integer(upload, "size", -1))
        return true;
    if (file->modified_ms == json_get_integer(upload, "modified_ms", -1))
        return false;
    scoped_json *digest = digest_of_file(file);
    return !json_equal(digest, json_object_get(upload, "digest"));
}

static bool workspace_renew_upload(struct workspace *workspace, const char *path, json_t *upload,
                                   bool is_new_sandbox, struct error *err)
{
    const char *root = json_get_text(upload, "root", ""), *name = json_get_text(upload, "name", "");
    bool was_edited = json_get_text(workspace_table(workspace, "made"), path, NULL) != NULL;
    scoped_data_place file = {0};

    if (!data_resolve(root, name, &file, err) || file.is_folder) {
        if (is_new_sandbox && !was_edited)
            workspace_report(workspace, path, "is missing: its source is no longer on the disk.");
        return true;
    }
    bool has_changed = upload_has_changed(upload, &file);
    if (has_changed && was_edited)
        workspace_report(workspace, path,
                         "has changed on the user's disk, but the sandbox keeps the version that a "
                         "cell wrote. upload_file would replace it.");
    if (was_edited || !(has_changed || is_new_sandbox))
        return true;
    if (!workspace_upload(workspace, root, name, err))
        return false;
    if (has_changed)
        workspace_report(workspace, path,
                         "has changed on the user's disk and was uploaded again. Earlier results "
                         "from it are out of date.");
    return true;
}

static bool workspace_renew_uploads(struct workspace *workspace, bool is_new_sandbox,
                                    struct error *err)
{
    scoped_json *uploads = json_copy(workspace_table(workspace, "uploads")); /* it will change */
    const char *path;
    json_t *upload;

    json_object_foreach(uploads, path, upload) {
        if (!workspace_renew_upload(workspace, path, upload, is_new_sandbox, err))
            return false;
    }
    return true;
}

bool workspace_refresh(struct workspace *workspace, struct error *err)
{
    return workspace_renew_uploads(workspace, false, err);
}

static bool workspace_put_back(struct workspace *workspace, struct error *err)
{
    const char *path;
    const json_t *name;

    if (!workspace_renew_uploads(workspace, true, err))
        return false;
    json_object_foreach(workspace_table(workspace, "made"), path, name) {
        scoped_free char *copy = workspace_copy_path(workspace, path);
        if (!copy || access(copy, R_OK) != 0)
            workspace_report(workspace, path, "is missing: no copy of it was kept.");
        else if (!workspace_send(workspace, copy, path, err))
            return false;
    }
    return true;
}

static void workspace_announce_replacement(struct workspace *workspace)
{
    size_t uploads = json_object_size(workspace_table(workspace, "uploads"));
    size_t made = json_object_size(workspace_table(workspace, "made"));
    scoped_free char *notice = xasprintf(
        "The earlier sandbox has gone. Setting up a new one with %zu uploaded and %zu made files.",
        uploads, made);

    observe(workspace->observer, on_notice, notice);
    text_add(
        &workspace->news,
        "The earlier sandbox has ended and this is a new one. All Python variables and imports "
        "are gone, so import and load again what you need. The uploaded files and the files "
        "that your cells made are back at their paths, unless noted here.\n");
}

static bool workspace_replace(struct workspace *workspace, struct error *err)
{
    json_t *record = workspace->record;
    scoped_json *request = json_pack("{s:{s:s}}", "labels", "client", "agentctl");

    json_set_text(request, "policy",
                  workspace->policy ? workspace->policy : json_get_text(record, "policy", NULL));
    observe(workspace->observer, on_waiting, "Leasing a sandbox");
    if (!remote_begin(&workspace->session, request, err))
        return false;
    if (json_object_get(record, "session"))
        workspace_announce_replacement(workspace);
    /* A half-filled sandbox is never recorded, so the next attempt starts afresh. */
    if (!workspace_put_back(workspace, err)) {
        remote_end(&workspace->session);
        text_cut(&workspace->news, 0);
        return false;
    }
    json_set_text(record, "session", workspace->session.facts->id);
    json_set_text(record, "policy", workspace->session.facts->policy);
    return true;
}

bool workspace_ready(struct workspace *workspace, struct error *err)
{
    const char *session = json_get_text(workspace->record, "session", NULL);

    if (!session)
        return workspace_replace(workspace, err);
    if (!remote_resume(&workspace->session, session, err))
        return (err->kind == ERR_ENDED || err->kind == ERR_NOT_FOUND) &&
               workspace_replace(workspace, err);
    if (!workspace->policy || equal(workspace->policy, workspace->session.facts->policy))
        return true;

    /* The old sandbox goes only once the one of the other policy is there. */
    struct remote_session old = workspace->session;
    workspace->session.facts = NULL;
    bool replaced = workspace_replace(workspace, err);
    if (replaced)
        remote_end(&old);
    remote_detach(&old);
    return replaced;
}

static int64_t copy_size(const struct workspace *workspace, const char *path)
{
    scoped_free char *copy = workspace_copy_path(workspace, path);
    struct stat status;

    return copy && stat(copy, &status) == 0 ? status.st_size : 0;
}

static int64_t workspace_room_for_copies(const struct workspace *workspace)
{
    int64_t room = workspace->session.facts->limits.workspace_bytes;
    const char *path;
    const json_t *name;

    json_object_foreach(workspace_table(workspace, "made"), path, name)
        room -= copy_size(workspace, path);
    return room;
}

static bool workspace_keep_file(struct workspace *workspace, const char *path, int64_t *room,
                                struct error *err)
{
    struct digest name = digest_of(path, strlen(path)); /* the sandbox never names our files */
    scoped_free char *copy = xasprintf("%s/%s", workspace->store, name.text);
    bool kept = remote_download(&workspace->session, path, copy, room, err);

    json_object_set_new(workspace_table(workspace, "made"), path,
                        kept ? json_string(name.text) : json_null());
    return kept;
}

static void workspace_report_problem(const struct workspace *workspace, const struct error *err,
                                     struct text *problems)
{
    if (interrupt_pending())
        return;
    observe(workspace->observer, on_notice, err->text);
    text_format(problems, "No copy was kept for a later sandbox: %s\n", err->text);
}

void workspace_keep(struct workspace *workspace, json_t *execution, struct text *problems)
{
    const json_t *entry;
    bool has_pruned = false;
    struct error err;
    size_t i;

    if (!remote_complete_files(&workspace->session, execution, &err))
        workspace_report_problem(workspace, &err, problems);
    const json_t *paths = json_object_get(execution, "files");
    if (json_array_size(paths) == 0)
        return;
    observe(workspace->observer, on_waiting, "Keeping a copy of new files");
    json_array_foreach(paths, i, entry) {
        if (json_is_string(entry))
            workspace_forget_copy(workspace, json_string_value(entry));
    }
    int64_t room = workspace_room_for_copies(workspace);

    json_array_foreach(paths, i, entry) {
        const char *path = json_string_value(entry);
        bool kept = !path || workspace_keep_file(workspace, path, &room, &err);
        if (!kept && err.kind == ERR_TOO_LARGE && !has_pruned) { /* cells may have made room */
            has_pruned = true;
            workspace_prune(workspace);
            room = workspace_room_for_copies(workspace);
            kept = workspace_keep_file(workspace, path, &room, &err);
        }
        if (!kept)
            workspace_report_problem(workspace, &err, problems);
    }
}

static bool listing_lacks(const json_t *listing, const char *name)
{
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(listing, "entries"), i, entry) {
        if (equal(json_get_text(entry, "name", NULL), name))
            return false;
    }
    return json_is_false(json_object_get(listing, "truncated"));
}

void workspace_prune(struct workspace *workspace)
{
    scoped_json *made = json_copy(workspace_table(workspace, "made")), *listings = json_object();
    const char *path;
    const json_t *name;
    struct error err;
    /* A folder's 404 could also be about the session. */
    scoped_json *top =
        json_object_size(made) > 0 ? remote_get(&workspace->session, "files", NULL, &err) : NULL;
    bool is_live = top != NULL;

    json_object_foreach(made, path, name) {
        scoped_free char *folder = xstrndup(path, (size_t)(path_last_name(path) - path));
        if (!json_object_get(listings, folder)) {
            json_t *listing = remote_get(&workspace->session, "files", folder, &err);
            if (!listing && err.kind != ERR_NOT_FOUND)
                return;
            json_object_set_new(listings, folder, listing ? listing : json_null());
        }
        const json_t *listing = json_object_get(listings, folder);
        if (json_is_null(listing) ? is_live : listing_lacks(listing, path_last_name(path)))
            workspace_forget_copy(workspace, path);
    }
}

void workspace_close(struct workspace *workspace, bool free_sandbox)
{
    if (free_sandbox)
        remote_end(&workspace->session);
    remote_detach(&workspace->session);
    text_release(&workspace->news);
}
