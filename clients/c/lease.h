/* A session on the daemon, as its holder sees it. Paths are absolute, under SANDBOX_HOME, or
 * relative to it. */
#pragma once

#include "clients/c/client.h"

#define SANDBOX_HOME "/home/user"
#define SANDBOX_DATA SANDBOX_HOME "/data"

struct lease {
    struct client *client; /* borrowed */
    json_t *session;       /* the daemon's description; NULL when nothing is held */
};

/* `request` is the body of POST /api/v1/sessions. */
bool lease_begin(struct lease *lease, const json_t *request, struct error *err);

/* Takes up an earlier session. ERR_ENDED or ERR_NOT_FOUND if it is gone. */
bool lease_resume(struct lease *lease, const char *id, struct error *err);

/* Frees the sandbox, even while an interrupt is pending. If that fails, it expires by itself. */
void lease_end(struct lease *lease);
#define scoped_lease __attribute__((cleanup(lease_end))) struct lease

/* Lets go and leaves the session running. */
void lease_detach(struct lease *lease);

const char *lease_id(const struct lease *lease);

/* A field of the session's limits, such as "memory_bytes". */
int64_t lease_limit(const struct lease *lease, const char *name);

/* GET of a route under the session, such as "packages", or "descriptions" with a path. */
json_t *lease_get(struct lease *lease, const char *route, const char *path, struct error *err);

/* Refuses files of `size` bytes that the workspace cannot hold, naming a policy that can. */
bool lease_check_room(struct lease *lease, const char *what, int64_t size, struct error *err);

bool lease_upload(struct lease *lease, const char *source, const char *path,
                  http_progress_fn *on_progress, void *arg, struct error *err);

/* Replaces `destination` at once, and leaves it alone on failure. The file's size is taken from
 * `*room`, or else refused as ERR_TOO_LARGE. Start that at the workspace's size: real files cannot
 * pass it, while sparse ones and hard links could fill any disk. */
bool lease_download(struct lease *lease, const char *path, const char *destination, int64_t *room,
                    struct error *err);

/* Makes an execution's "files" whole, if the daemon cut the list. False if it still is not. */
bool lease_complete_files(struct lease *lease, json_t *execution, struct error *err);

/* The part of a path below SANDBOX_HOME. It points into `path`. */
const char *lease_relative_path(const char *path);

/* Each byte of output and each result is delivered once, however often the stream is resumed. */
struct cell_listener {
    void (*on_output)(bool is_stderr, const char *text, size_t length, void *arg);
    void (*on_result)(const json_t *bundle, void *arg);
    void *arg;
    bool offers_stdin; /* the cell gets our standard input, if it reads its own */
};

/* Runs a cell and returns its execution. `listener` may be NULL, and a `timeout_ms` of 0 means the
 * policy's. An interrupt stops the cell, whose execution is still returned unless a second one
 * comes; either way it stays pending. */
json_t *lease_execute(struct lease *lease, const char *code, int64_t timeout_ms,
                      const struct cell_listener *listener, struct error *err);

/* For the files of this folder: the URL path of a route under the session, or under one of its
 * executions. The caller frees it. */
char *lease_route(const struct lease *lease, const char *route, const char *path);
char *lease_execution_route(const struct lease *lease, const char *execution, const char *route);
