/* Finding the sandbox, and replacing one that has gone. */
#include "agent/tools/workspace.h"

#include <ctype.h>

#include "clients/c/json_file.h"

enum { LONGEST_STEM = 40, RANDOM_DIGITS = 12 };

static void workspace_announce_replacement(struct workspace *workspace)
{
    scoped_free char *notice = xasprintf(
        "The earlier sandbox has gone. Setting up a new one with %zu uploaded and %zu made files.",
        workspace->record->upload_count, workspace->record->made_count);

    observe(workspace->observer, on_notice, notice);
    text_add(
        &workspace->record->news,
        "The earlier sandbox has ended and this is a new one. All Python variables and imports "
        "are gone, so import and load again what you need. The uploaded files and the files "
        "that your cells made are back at their paths, unless noted here.\n");
}

/* The thread finds its session by id. The name only makes it last and says whose it is, so it is
 * one that no other thread, of any person or machine, would choose. */
static char *session_name_for(const char *thread)
{
    struct text name = {0};

    text_add(&name, "thread-");
    for (const char *letter = thread; *letter && name.length < LONGEST_STEM; letter++) {
        if (isascii((unsigned char)*letter) && isalnum((unsigned char)*letter))
            text_add_bytes(&name, letter, 1);
        else if (!ends_with(name.bytes, "-"))
            text_add(&name, "-");
    }
    text_format(&name, "%s%.*s", ends_with(name.bytes, "-") ? "" : "-", RANDOM_DIGITS,
                client_new_idempotency_key().text);
    return text_take(&name);
}

static bool workspace_lease(struct workspace *workspace, struct error *err)
{
    const char *policy = workspace->policy ? workspace->policy : workspace->record->policy;
    enum keeping keeping = KEEPING_OFF;

    observe(workspace->observer, on_waiting, "Leasing a sandbox");
    if (workspace->thread && !remote_find_keeping(workspace->session.client, policy, &keeping, err))
        return false;
    scoped_free char *own_name = keeping == KEEPING_ON ? session_name_for(workspace->thread) : NULL;
    /* A session that another client began would be refused for its other labels. */
    scoped_json *request =
        workspace->name ? json_object() : json_pack("{s:{s:s}}", "labels", "client", "agentctl");

    json_set_text(request, "policy", policy);
    json_set_text(request, "name", workspace->name ? workspace->name : own_name);
    return remote_begin(&workspace->session, request, err);
}

static bool workspace_replace(struct workspace *workspace, struct error *err)
{
    struct workspace_record *record = workspace->record;
    size_t earlier_news = record->news.length;

    if (!workspace_lease(workspace, err))
        return false;
    if (record->session && workspace->session.is_new)
        workspace_announce_replacement(workspace);
    /* A half-filled sandbox is never recorded, so the next attempt starts afresh. */
    if (workspace->session.is_new && !workspace_put_back(workspace, err)) {
        remote_end(&workspace->session);
        text_cut(&record->news, earlier_news);
        return false;
    }
    const struct session_facts *facts = workspace->session.facts;
    record_set_session(record, facts->id, facts->policy);
    record_set_container(record, facts->name ? facts->container : NULL);
    record->needs_put_back = false;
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
        return workspace_catch_up(workspace, err);

    /* The old sandbox goes only once the one of the other policy is there. */
    struct remote_session old = workspace->session;
    workspace->session.facts = NULL;
    if (!workspace_replace(workspace, err)) {
        remote_detach(&workspace->session);
        workspace->session = old;
        return false;
    }
    remote_end(&old);
    remote_detach(&old);
    return true;
}
