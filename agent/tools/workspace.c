/* Finding the sandbox, and replacing one that has gone. */
#include "agent/tools/workspace.h"

#include "clients/c/json_file.h"

static void workspace_announce_replacement(struct workspace *workspace)
{
    scoped_free char *notice = xasprintf(
        "The earlier sandbox has gone. Setting up a new one with %zu uploaded and %zu made files.",
        workspace->record->upload_count, workspace->record->made_count);

    observe(workspace->observer, on_notice, notice);
    text_add(
        &workspace->news,
        "The earlier sandbox has ended and this is a new one. All Python variables and imports "
        "are gone, so import and load again what you need. The uploaded files and the files "
        "that your cells made are back at their paths, unless noted here.\n");
}

static bool workspace_replace(struct workspace *workspace, struct error *err)
{
    struct workspace_record *record = workspace->record;
    scoped_json *request = json_pack("{s:{s:s}}", "labels", "client", "agentctl");

    json_set_text(request, "policy", workspace->policy ? workspace->policy : record->policy);
    observe(workspace->observer, on_waiting, "Leasing a sandbox");
    if (!remote_begin(&workspace->session, request, err))
        return false;
    if (record->session)
        workspace_announce_replacement(workspace);
    /* A half-filled sandbox is never recorded, so the next attempt starts afresh. */
    if (!workspace_put_back(workspace, err)) {
        remote_end(&workspace->session);
        text_cut(&workspace->news, 0);
        return false;
    }
    record_set_session(record, workspace->session.facts->id, workspace->session.facts->policy);
    return true;
}

bool workspace_ready(struct workspace *workspace, struct error *err)
{
    const char *session = workspace->record->session;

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

void workspace_close(struct workspace *workspace, bool free_sandbox)
{
    if (free_sandbox)
        remote_end(&workspace->session);
    remote_detach(&workspace->session);
    text_release(&workspace->news);
}
