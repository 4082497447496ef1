/* Taking up a thread's session after it has slept, or has lost its sandbox. */
#include "agent/tools/workspace.h"
#include "clients/c/interrupt.h"

static void workspace_note_wake(struct workspace *workspace, const struct execution_reply *first)
{
    struct workspace_record *record = workspace->record;

    for (size_t i = 0; i < first->notices.count; i++) {
        observe(workspace->observer, on_notice, first->notices.items[i]);
        text_format(&record->news, "%s\n", first->notices.items[i]);
    }
    if (first->variables == EXECUTION_KEPT_VARIABLES)
        return;
    record->needs_put_back = true;
    text_add(&record->news,
             first->variables == EXECUTION_ROLLED_BACK
                 ? "Python's variables are as they were at an earlier point of this conversation, "
                   "so check them before you use them. "
                 : "All Python variables and imports are gone, so import and load again what you "
                   "need. ");
    text_add(&record->news, "The uploaded files and the files that your cells made have since been "
                            "put back at their paths, unless noted here.\n");
}

/* The daemon tells the first cell after a wake what was not carried. An empty one draws that out,
 * so that the model knows before it writes its own. */
static bool workspace_wake(struct workspace *workspace, struct error *err)
{
    const char *id = workspace->record->session;

    observe(workspace->observer, on_waiting, "Waking the sandbox");
    scoped_execution_reply *first =
        remote_execute(&workspace->session, &(struct cell_request){.code = ""}, NULL, err);
    if (!first && (err->kind == ERR_CONFLICT || err->kind == ERR_FORBIDDEN) && !interrupt_pending())
        return error_prefix(err,
                            "the thread's session cannot wake (`agentctl sessions delete %s` lets "
                            "the thread go on without its variables)",
                            id);
    if (!first)
        return false;
    workspace_note_wake(workspace, first);
    if (!remote_resume(&workspace->session, id, err)) /* its limits may be others now */
        return false;
    if (*workspace->session.facts->container) /* or it has moved yet again */
        record_set_container(workspace->record, workspace->session.facts->container);
    return true;
}

bool workspace_catch_up(struct workspace *workspace, struct error *err)
{
    struct workspace_record *record = workspace->record;

    if (workspace_has_moved(workspace, workspace->session.facts) && !workspace_wake(workspace, err))
        return false;
    if (record->needs_put_back && !workspace_put_back(workspace, err))
        return false;
    record->needs_put_back = false;
    return true;
}
