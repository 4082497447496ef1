/* A thread's sandbox, and all that it takes to build it again after it has gone: where each upload
 * came from, and a copy of each file that a cell made. */
#pragma once

#include "agent/tools/data_folder.h"
#include "agent/tools/observer.h"
#include "agent/tools/workspace_record.h"
#include "clients/c/remote.h"

/* The owner sets the session's client and the fields that follow it, which are borrowed. With
 * neither `name` nor `thread`, the session is not saved. */
struct workspace {
    struct remote_session session;
    struct workspace_record *record;
    const char *store;  /* a folder of the thread's own */
    const char *policy; /* NULL for the thread's earlier one, or the tenant's default */
    const char *name;   /* of a session that others may use too */
    const char *thread; /* to name a session of its own after, if the policy saves sessions */
    const struct observer *observer;
};

/* Makes sure of a live sandbox that holds the thread's files. */
bool workspace_ready(struct workspace *workspace, struct error *err);

/* Whether the thread's session has slept or lost its sandbox since workspace_catch_up(). */
static inline bool workspace_has_moved(const struct workspace *workspace,
                                       const struct session_facts *facts)
{
    return workspace->thread && facts->name &&
           !equal(facts->container, workspace->record->container);
}

/* Wakes the session that is held, notes for the model what was not carried, and puts back any files
 * that its save may lack. */
bool workspace_catch_up(struct workspace *workspace, struct error *err);

/* Uploads again each input that has changed on the disk. */
bool workspace_refresh(struct workspace *workspace, struct error *err);

/* Fills a new sandbox, or one that woke from an old save, with the uploads and the kept copies. */
bool workspace_put_back(struct workspace *workspace, struct error *err);

/* Uploads a file of the data folder `root` to the same name under SANDBOX_DATA. */
bool workspace_upload(struct workspace *workspace, const char *root, const char *name,
                      struct error *err);

/* Keeps a copy of the files that a cell made or changed. Together the copies take no more than the
 * workspace holds. The user is told of any that is not kept, and `problems` gets a line. */
void workspace_keep(struct workspace *workspace, struct execution_reply *execution,
                    struct text *problems);

/* The kept copy of a file, or NULL. The caller frees the path. */
char *workspace_copy_path(const struct workspace *workspace, const char *path);

/* Forgets that a cell made the file, and deletes its copy. */
void workspace_forget_copy(struct workspace *workspace, const char *path);

/* Forgets the files that cells have since deleted. */
void workspace_prune(struct workspace *workspace);
