/* The copies, on the user's disk, of the files that cells made. */
#include <sys/stat.h>

#include "agent/tools/workspace.h"
#include "clients/c/digest.h"
#include "clients/c/interrupt.h"

char *workspace_copy_path(const struct workspace *workspace, const char *path)
{
    const char *name = record_copy_of(workspace->record, path);

    return name ? xasprintf("%s/%s", workspace->store, name) : NULL;
}

void workspace_forget_copy(struct workspace *workspace, const char *path)
{
    scoped_free char *copy = workspace_copy_path(workspace, path);

    if (copy)
        unlink(copy);
    record_forget_made(workspace->record, path);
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
    const struct made_file *file;

    TAILQ_FOREACH(file, &workspace->record->made, link)
        room -= copy_size(workspace, file->path);
    return room;
}

static bool workspace_keep_file(struct workspace *workspace, const char *path, int64_t *room,
                                struct error *err)
{
    struct digest name = digest_of(path, strlen(path)); /* the sandbox never names our files */
    scoped_free char *copy = xasprintf("%s/%s", workspace->store, name.text);
    bool kept = remote_download(&workspace->session, path, copy, room, err);

    record_set_made(workspace->record, path, kept ? name.text : NULL);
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

void workspace_keep(struct workspace *workspace, struct execution_reply *execution,
                    struct text *problems)
{
    bool has_pruned = false;
    struct error err;

    if (!remote_complete_files(&workspace->session, execution, &err))
        workspace_report_problem(workspace, &err, problems);
    struct strings paths = execution->files;
    if (paths.count == 0)
        return;
    observe(workspace->observer, on_waiting, "Keeping a copy of new files");
    for (size_t i = 0; i < paths.count; i++)
        workspace_forget_copy(workspace, paths.items[i]);
    int64_t room = workspace_room_for_copies(workspace);

    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        bool kept = workspace_keep_file(workspace, path, &room, &err);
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

/* A session that woke from an old save lacks files that no cell deleted, and one that is gone gives
 * a 404 for every folder. */
static bool workspace_is_as_cells_left_it(struct workspace *workspace)
{
    struct error err;
    scoped_session_facts *now =
        remote_inspect(workspace->session.client, workspace->record->session, &err);

    return now && !now->has_ended && !workspace_has_moved(workspace, now) &&
           !workspace->record->needs_put_back;
}

void workspace_prune(struct workspace *workspace)
{
    scoped_json *listings = json_object(); /* by folder; null for one that is gone */
    struct made_file *file, *next;
    struct error err;

    if (workspace->record->made_count == 0 || !workspace_is_as_cells_left_it(workspace))
        return;
    TAILQ_FOREACH_REMOVING(file, next, &workspace->record->made, link) {
        const char *path = file->path;
        scoped_free char *folder = xstrndup(path, (size_t)(path_last_name(path) - path));
        if (!json_object_get(listings, folder)) {
            json_t *listing = remote_get(&workspace->session, "files", folder, &err);
            if (!listing && err.kind != ERR_NOT_FOUND)
                return;
            json_object_set_new(listings, folder, listing ? listing : json_null());
        }
        const json_t *listing = json_object_get(listings, folder);
        if (json_is_null(listing) || remote_listing_lacks(listing, path_last_name(path)))
            workspace_forget_copy(workspace, path);
    }
}
