/* A session's files. */
#pragma once

#include "manager/session/operation.h"

/* Who asks, of which session, about which path. A relative path starts at the workspace. */
struct file_request {
    struct session *session;
    const struct caller *caller;
    const char *path;
    /* Allows whatever the sandbox's own user may reach, such as /tmp. Otherwise a path that leaves
     * the workspace, by ".." or through a link, is refused. */
    bool anywhere;
    bool never_replaces; /* for a move: a target that exists gives ERR_CONFLICT */
    json_t *attributes;  /* for a write: the new file's extended attributes, as strings; or NULL */
};

typedef void file_entry_fn(const struct file_entry *entry, const struct error *err, void *arg);
typedef void file_listing_fn(const struct file_listing *listing, const struct error *err,
                             void *arg);
typedef void file_contents_fn(const struct span *contents, const struct error *err, void *arg);

struct download_handler {
    void (*described)(const struct file_entry *entry, void *arg); /* optional; before any output */
    operation_output_fn *output;
    operation_done_fn *done;
};

struct upload_handler {
    void (*accepted)(void *arg); /* optional: it may fit, though writing need not wait for this */
    void (*drained)(void *arg);  /* optional */
    file_entry_fn *done;
};

/* A folder is described, and has no output. */
struct operation *file_read(const struct file_request *file, const struct download_handler *handler,
                            void *arg, struct error *err);

/* A file of more than `limit` bytes gives ERR_TOO_LARGE. */
struct operation *file_read_whole(const struct file_request *file, size_t limit,
                                  file_contents_fn *done, void *arg, struct error *err);

/* `size` is -1 if it is unknown. After operation_end(), the file appears whole, with any folders
 * that it needs. Until then, nothing has changed. */
struct operation *file_write(const struct file_request *file, int64_t size,
                             const struct upload_handler *handler, void *arg, struct error *err);

/* A folder as a tar, and back; docs/api.md says what is kept. A write has no `accepted`, and
 * changes nothing until operation_end(). */
struct operation *archive_read(const struct file_request *folder,
                               const struct download_handler *handler, void *arg,
                               struct error *err);
struct operation *archive_write(const struct file_request *folder,
                                const struct upload_handler *handler, void *arg, struct error *err);

/* Files and folders as a ZIP, from wherever the sandbox's own user may read. */
struct operation *archive_zip(struct session *session, const struct caller *caller,
                              struct strings paths, const struct download_handler *handler,
                              void *arg, struct error *err);

struct operation *file_list(const struct file_request *file, int depth, file_listing_fn *done,
                            void *arg, struct error *err);
struct operation *file_stat(const struct file_request *file, file_entry_fn *done, void *arg,
                            struct error *err);

/* One that exists gives ERR_CONFLICT. */
struct operation *file_make_folder(const struct file_request *file, file_entry_fn *done, void *arg,
                                   struct error *err);
struct operation *file_move(const struct file_request *file, const char *to, file_entry_fn *done,
                            void *arg, struct error *err);

/* A folder goes with all that is in it. */
struct operation *file_remove(const struct file_request *file, operation_done_fn *done, void *arg,
                              struct error *err);

/* Whether the path is acceptable, as far as can be told without asking the sandbox. */
bool file_path_check(const char *path, bool anywhere, struct error *err);
