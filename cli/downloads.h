/* Files of a sandbox, fetched into a folder of the user's. */
#pragma once

#include "clients/c/remote.h"

/* Everything is borrowed. */
struct downloads {
    struct remote_session *session;
    const char *folder;
    struct execution_reply *made_by; /* the cell whose files are wanted; or NULL */
    const json_t *named;             /* an array of more paths; or NULL */
    json_t *uploads;                 /* this run's plan */
    bool has_earlier_uploads;        /* the session may hold those of other runs */
    json_t *saved;                   /* an array, which gets each local path */
};

/* A new string: where in the user's folder a file goes. That is its path below the home, or
 * workspace/NAME for one in /workspace. NULL if it is hidden, or elsewhere. */
char *downloads_local_name(const char *path);

/* Never replaces the source of an upload. One file that cannot be saved does not cost the others,
 * but a sandbox that is gone does. */
bool downloads_fetch(const struct downloads *downloads, struct error *err);
