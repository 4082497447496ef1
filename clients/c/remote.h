/* The client's handle on a session of the daemon. Paths are absolute, under SANDBOX_HOME, or
 * relative to it. */
#pragma once

#include "clients/c/client.h"
#include "clients/c/execution_reply.h"
#include "clients/c/session_facts.h"

#define SANDBOX_HOME "/home/user"
#define SANDBOX_DATA SANDBOX_HOME "/data"

struct remote_session {
    struct client *client;       /* borrowed */
    struct session_facts *facts; /* NULL when nothing is held */
    bool is_new;                 /* it was not there before remote_begin() */
};

/* `request` is the body of POST /api/v1/sessions. A name may find an earlier session. */
bool remote_begin(struct remote_session *session, const json_t *request, struct error *err);

/* Takes up an earlier session. ERR_ENDED or ERR_NOT_FOUND if it is gone. */
bool remote_resume(struct remote_session *session, const char *id, struct error *err);

/* Deletes the session, even while an interrupt is pending. If that fails, it expires by itself. */
void remote_end(struct remote_session *session);

/* Ends a session that was begun here and has no name. Any other is only let go of. */
void remote_leave(struct remote_session *session);
#define scoped_remote_session __attribute__((cleanup(remote_leave))) struct remote_session

/* Lets go and leaves the session running. */
void remote_detach(struct remote_session *session);

/* A session as it is now, even one that has ended. The caller releases it. */
struct session_facts *remote_inspect(struct client *client, const char *id, struct error *err);

/* Sends a request to a session that is not held, or to a `route` under it. */
json_t *remote_request(struct client *client, const char *method, const char *id, const char *route,
                       const json_t *body, struct error *err);

enum keeping { KEEPING_OFF, KEEPING_ON, KEEPING_TOO_OLD /* the daemon is */ };

/* Whether a policy, or with NULL the tenant's default, lets sessions have a name and be saved. */
bool remote_find_keeping(struct client *client, const char *policy, enum keeping *keeping,
                         struct error *err);

/* GET of a route under the session, such as "packages", or "descriptions" with a path. */
json_t *remote_get(struct remote_session *session, const char *route, const char *path,
                   struct error *err);

/* Whether a folder's listing, from the route "files", is whole and has no entry of this name. */
bool remote_listing_lacks(const json_t *listing, const char *name);

/* Refuses files of `size` bytes that the workspace cannot hold, naming a policy that can. */
bool remote_check_room(struct remote_session *session, const char *what, int64_t size,
                       struct error *err);

bool remote_upload(struct remote_session *session, const char *source, const char *path,
                   http_progress_fn *on_progress, void *arg, struct error *err);

/* Replaces `destination` at once, and leaves it alone on failure. The file's size is taken from
 * `*room`, or else refused as ERR_TOO_LARGE. Start that at the workspace's size: real files cannot
 * pass it, while sparse ones and hard links could fill any disk. */
bool remote_download(struct remote_session *session, const char *path, const char *destination,
                     int64_t *room, struct error *err);

/* Makes an execution's list of files whole, if the daemon cut the list. False if it still is not.
 */
bool remote_complete_files(struct remote_session *session, struct execution_reply *execution,
                           struct error *err);

/* The part of a path below SANDBOX_HOME. It points into `path`. */
const char *remote_relative_path(const char *path);

/* Each byte of output and each result is delivered once, however often the stream is resumed. */
struct cell_listener {
    void (*on_output)(bool is_stderr, const char *text, size_t length, void *arg);
    void (*on_result)(const json_t *bundle, void *arg);
    void *arg;
    bool offers_stdin; /* the cell gets our standard input, if it reads its own */
};

struct cell_request {
    const char *code;
    const char *language; /* NULL for the session's default */
    int64_t timeout_ms;   /* 0 for the policy's */
    bool shares_session;  /* others may have cells there, which an interrupt must spare */
};

/* Runs a cell and returns its execution. `listener` may be NULL. An interrupt stops the cell, whose
 * execution is still returned unless a second one comes; either way it stays pending. */
struct execution_reply *remote_execute(struct remote_session *session,
                                       const struct cell_request *request,
                                       const struct cell_listener *listener, struct error *err);

/* Refuses a language that the session lacks, so that nothing is uploaded in vain. NULL is the
 * default one. */
bool remote_check_language(struct remote_session *session, const char *language, struct error *err);

/* For the files of this folder: the URL path of a route under the session, or under one of its
 * executions. The caller frees it. */
char *remote_route(const struct remote_session *session, const char *route, const char *path);
char *remote_execution_route(const struct remote_session *session, const char *execution,
                             const char *route);
