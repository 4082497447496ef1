/* A session's files. An entry is {name, path, type, size, mode, uid, modified_ms}, where the type
 * is "file", "folder", "link" or "other"; a link adds {target, target_type?}, and a file may have
 * {attributes}. */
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
    json_t *attributes; /* for a write: the new file's extended attributes, as strings; or NULL */
};

/* One event, the entry, comes first; then the contents, as output. For a folder there are none. */
struct operation *file_read(const struct file_request *file, const struct call_handler *handler,
                            void *arg, struct error *err);

/* The reply is {size, base64}. A file of more than `limit` bytes gives ERR_TOO_LARGE. */
struct operation *file_read_whole(const struct file_request *file, size_t limit,
                                  const struct call_handler *handler, void *arg, struct error *err);

/* `size` is -1 if it is unknown. An empty event says that the file may fit, though writing need
 * not wait for it. After operation_end(), the file appears whole, with any folders that it needs,
 * and the reply is its entry. Until then, nothing has changed. */
struct operation *file_write(const struct file_request *file, int64_t size,
                             const struct call_handler *handler, void *arg, struct error *err);

/* Each event is an entry, in no order. The reply is {path, truncated}. */
struct operation *file_list(const struct file_request *file, int depth,
                            const struct call_handler *handler, void *arg, struct error *err);

/* These three reply with the entry. Making a folder that exists gives ERR_CONFLICT. */
struct operation *file_stat(const struct file_request *file, const struct call_handler *handler,
                            void *arg, struct error *err);
struct operation *file_make_folder(const struct file_request *file,
                                   const struct call_handler *handler, void *arg,
                                   struct error *err);
struct operation *file_move(const struct file_request *file, const char *to,
                            const struct call_handler *handler, void *arg, struct error *err);

/* A folder goes with all that is in it. */
struct operation *file_remove(const struct file_request *file, const struct call_handler *handler,
                              void *arg, struct error *err);

/* Whether the path is acceptable, as far as can be told without asking the sandbox. */
bool file_path_check(const char *path, bool anywhere, struct error *err);
