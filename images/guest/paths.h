/* Resolving, confining and walking paths. The caller frees every string. */
#pragma once

#include <sys/stat.h>

#include "images/guest/channel.h"

/* An upload in progress has this prefix, and no walk shows it. */
#define UPLOAD_PREFIX ".paddock-upload-"

/* The extended attributes that requests can set, and entries show, without this prefix. */
#define ATTRIBUTE_PREFIX "user."

/* Anchors a relative path, or one that starts with "~", at the workspace, and takes out "." and
 * "..". It undoes path_text()'s escapes, unless a file has that very name. */
char *path_absolute(const char *path);

/* The absolute path in one of the request's fields. If the request is "confined" and the path,
 * or a link on it, leaves the workspace, this fails the stream and returns NULL. A link that is
 * the last segment is checked only with `follow`. */
char *path_for(struct stream *stream, const json_t *request, const char *field, bool follow);

/* The path with every link resolved, as far as it exists. */
char *path_resolve(const char *path);

/* The deepest folder above `path` that exists. */
char *path_existing_parent(const char *path);

/* Like `mkdir -p`, of the path or of its parent. False, with errno set, on failure. */
bool path_make_folder(const char *path);
bool path_make_parent(const char *path);

/* Like `rm -r`. False, with errno set, on failure. */
bool path_remove_tree(const char *path);

/* A name or a path as a new string, which path_absolute() takes back even if it is not UTF-8. */
json_t *path_text(const char *path);

/* A new {name, path, type, size, mode, uid, modified_ms, target?, target_type?, attributes?}. */
json_t *path_describe(const char *path, const struct stat *status);

enum walk_step { WALK_ON, WALK_SKIP, WALK_STOP };

/* `depth` is 1 for the folder's own entries. WALK_SKIP stays out of a folder. */
typedef enum walk_step walk_fn(const char *path, const struct stat *status, int depth, void *arg);

/* Visits what is below `folder`, in no order, following no link below it. False if it was stopped,
 * or had to leave out what lies too deep to be named. */
bool path_walk(const char *folder, walk_fn *visit, void *arg);
