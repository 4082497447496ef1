/* A checkpoint is a session's files and variables as they once were. It starts any number of
 * sessions, each with its tenant, user and policy. It outlives its own session, until it is deleted
 * or has not been used for its policy's storage.keep. */
#pragma once

#include "manager/session/listing.h"

/* It lasts until the loop next turns. Times are by the wall clock. */
struct checkpoint_info {
    const char *id, *session, *tenant, *policy;
    const char *user, *name; /* each may be NULL */
    int64_t size;            /* before it is compressed or shared */
    int64_t created_ms, expires_ms;
};

/* Runs once, from the loop. `checkpoint` is NULL when `err` is set. */
typedef void checkpoint_done_fn(const struct checkpoint_info *checkpoint, const struct error *err,
                                void *arg);

/* A use of the session. A `name`, which may be NULL, stands for the newest checkpoint to have it.
 * When this returns false, `done` does not run. */
bool checkpoint_create(struct session *session, const struct caller *caller, const char *name,
                       checkpoint_done_fn *done, void *arg, struct error *err);

bool checkpoint_find(struct sessions *sessions, const struct caller *caller, const char *id_or_name,
                     struct checkpoint_info *found, struct error *err);

/* `done` runs when its data is gone, unless this returns false. */
bool checkpoint_delete(struct sessions *sessions, const struct caller *caller,
                       const char *id_or_name, void (*done)(const struct error *err, void *arg),
                       void *arg, struct error *err);

/* A checkpoint must pass every part that is not NULL. */
struct checkpoint_filter {
    const char *tenant, *session, *user;
    const char *name; /* or id */
};

struct checkpoint_page {
    struct checkpoint_info *checkpoints;
    size_t count;
    const char *next_cursor; /* NULL on the last page */
};

/* As sessions_list(). */
bool checkpoints_list(struct sessions *sessions, const struct caller *caller,
                      const struct checkpoint_filter *filter, const struct page_request *wanted,
                      struct checkpoint_page *page, struct arena *arena, struct error *err);
