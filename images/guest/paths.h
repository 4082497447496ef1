/* Resolving, confining, making and removing paths. The caller frees every string. */
#pragma once

#include <sys/stat.h>

#include "images/guest/channel.h"

/* An upload in progress has this prefix, and no walk shows it. */
#define UPLOAD_PREFIX ".paddock-upload-"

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
