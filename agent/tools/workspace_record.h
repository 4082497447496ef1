/* What is remembered of a sandbox, so that it can be found again or built again. The record copies
 * every string that it is given, and those of sessions and uploads last as long as it does. */
#pragma once

#include <sys/queue.h>

#include "clients/c/text.h"
#include "common/arena.h"

struct upload {
    const char *path;        /* in the sandbox */
    const char *root, *name; /* the data folder, and the source within it */
    int64_t size, modified_ms;
    const char *digest; /* NULL for a file that was too large to hash */
};

/* A file that a cell made or changed. */
struct made_file {
    char *path;
    char *copy; /* its name in the workspace's store; NULL if none could be kept */
    TAILQ_ENTRY(made_file) link;
};

/* Both lists are in the order of arrival. */
struct workspace_record {
    const char *session, *policy; /* NULL until there has been a sandbox */
    const char *container;        /* where a named session was last found; NULL for any other */
    bool needs_put_back;          /* it woke from a save that may lack some of the files */
    struct text news;             /* what the model has yet to be told */
    struct upload *uploads;
    size_t upload_count;
    TAILQ_HEAD(, made_file) made;
    size_t made_count;
    void *made_by_path; /* a tree of <search.h>, since one cell may make thousands */
    struct arena arena;
};

struct workspace_record *workspace_record_new(void);
void workspace_record_free(struct workspace_record *record); /* accepts NULL */

void record_set_session(struct workspace_record *record, const char *session, const char *policy);
void record_set_container(struct workspace_record *record, const char *container);

/* Whether a cell made or changed the file, even if no copy was kept. */
bool record_was_made(const struct workspace_record *record, const char *path);

/* These two replace any entry of the same path. */
void record_set_upload(struct workspace_record *record, const struct upload *upload);
void record_set_made(struct workspace_record *record, const char *path, const char *copy);

/* The name of a made file's copy, or NULL. */
const char *record_copy_of(const struct workspace_record *record, const char *path);

void record_forget_made(struct workspace_record *record, const char *path);
