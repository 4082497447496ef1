/* Changes in a session's folders. A watcher that has missed some fails with ERR_TOO_LARGE. */
#pragma once

#include "manager/session/files.h"

struct watch_options {
    bool recursive;
    bool with_entries;
};

struct watch_handler {
    /* The first call only says that the watch has begun: its change is empty. */
    void (*changed)(const struct file_change *change, void *arg);
    operation_done_fn *done;
};

typedef void watcher_fn(int64_t id, const struct error *err, void *arg);
typedef void file_changes_fn(const struct file_changes *changes, const struct error *err,
                             void *arg);

/* It lasts until it is cancelled. */
struct operation *watcher_follow(const struct file_request *folder, struct watch_options options,
                                 const struct watch_handler *handler, void *arg, struct error *err);

/* The sandbox keeps this one's changes until they are read. */
struct operation *watcher_create(const struct file_request *folder, struct watch_options options,
                                 watcher_fn *done, void *arg, struct error *err);
struct operation *watcher_read(struct session *session, const struct caller *caller, int64_t id,
                               file_changes_fn *done, void *arg, struct error *err);
struct operation *watcher_remove(struct session *session, const struct caller *caller, int64_t id,
                                 operation_done_fn *done, void *arg, struct error *err);
