/* Changes in a session's folders. A change is {name, type, entry?}: the name is relative to the
 * watched folder, and the type is "create", "write", "remove", "rename" or "chmod". A watcher that
 * has missed changes fails with ERR_TOO_LARGE. */
#pragma once

#include "manager/session/files.h"

struct watch_options {
    bool recursive;
    bool with_entries;
};

/* An empty event says that the watch has begun; each later one is a change. It lasts until it is
 * cancelled. */
struct operation *watcher_follow(const struct file_request *folder, struct watch_options options,
                                 const struct call_handler *handler, void *arg, struct error *err);

/* The reply is {watcher}, a number. The sandbox keeps its changes until they are read. */
struct operation *watcher_create(const struct file_request *folder, struct watch_options options,
                                 const struct call_handler *handler, void *arg, struct error *err);

/* Each event is a change since the last read. */
struct operation *watcher_read(struct session *session, const struct caller *caller, int64_t id,
                               const struct call_handler *handler, void *arg, struct error *err);
struct operation *watcher_remove(struct session *session, const struct caller *caller, int64_t id,
                                 const struct call_handler *handler, void *arg, struct error *err);
