/* The file requests that move no contents. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "images/guest/entry.h"
#include "images/guest/folders.h"
#include "images/guest/journal.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/walk.h"

enum { MOST_ENTRIES = 20000, MOST_LISTING_BYTES = 4 * 1024 * 1024 };

static void reply_with_entry(struct stream *stream, const char *path)
{
    struct stat status;

    if ((is_conventional_folder(path) ? stat : lstat)(path, &status) == 0)
        stream_reply(stream, entry_describe(path, &status));
    else
        stream_fail_errno(stream, "find", path);
}

void request_file_stat(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", false);

    if (path)
        reply_with_entry(stream, path);
}

struct listing {
    struct journal *journal;
    int64_t depth;
    size_t count;
};

static enum walk_step listing_add(const char *path, const struct stat *status, int depth, void *arg)
{
    struct listing *listing = arg;

    if (folder_is_unused(path))
        return WALK_SKIP;
    listing->count++;
    if (listing->count > MOST_ENTRIES || journal_size(listing->journal) > MOST_LISTING_BYTES)
        return WALK_STOP;
    journal_add_event(listing->journal, entry_describe(path, status));
    return depth < listing->depth ? WALK_ON : WALK_SKIP;
}

void request_file_list(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;

    if (!path)
        return;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0) {
        stream_fail_errno(stream, "list", path);
    } else if (!S_ISDIR(status.st_mode)) {
        stream_fail(stream, "invalid_request", "cannot list %.512s: it is not a folder", path);
    } else {
        struct listing listing = {.journal = journal_new(),
                                  .depth = json_get_integer(request, "depth", 1)};
        bool is_whole = walk_tree(path, listing_add, &listing);
        journal_finish(listing.journal,
                       json_pack("{s:o,s:b}", "path", path_text(path), "truncated", !is_whole));
        journal_follow(listing.journal, stream);
        journal_release(listing.journal);
    }
}

void request_file_mkdir(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);

    if (!path)
        return;
    if (path_make_parent(path) && mkdir(path, 0755) == 0)
        reply_with_entry(stream, path);
    else
        stream_fail_errno(stream, "make the folder", path);
}

void request_file_move(struct stream *stream, json_t *request)
{
    scoped_free char *from = path_for(stream, request, "path", false);
    scoped_free char *to = from ? path_for(stream, request, "to", false) : NULL;
    unsigned flags = json_get_flag(request, "never_replaces") ? RENAME_NOREPLACE : 0;
    struct stat status;

    if (!to)
        return;
    if (lstat(from, &status) == 0 && path_make_parent(to) &&
        renameat2(AT_FDCWD, from, AT_FDCWD, to, flags) == 0)
        reply_with_entry(stream, to);
    else if (errno == EEXIST && flags)
        stream_fail(stream, "conflict", "%.512s exists already; remove it, or choose another name",
                    to);
    else if (errno == EXDEV)
        stream_fail(stream, "invalid_request",
                    "cannot move %.256s to %.256s: they are on different mounts; use `mv`", from,
                    to);
    else if (errno == EINVAL && starts_with(to, from) && to[strlen(from)] == '/')
        stream_fail(stream, "invalid_request",
                    "cannot move %.512s into itself; choose a place outside it", from);
    else
        stream_fail_errno(stream, "move", from);
}

void request_file_remove(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", false);

    if (!path)
        return;
    if (equal(path, WORKSPACE) || equal(path, "/home") || equal(path, "/") ||
        is_conventional_folder(path))
        stream_fail(stream, "invalid_request",
                    "the workspace itself cannot be removed; name a file or folder in it");
    else if (path_remove_tree(path))
        stream_reply(stream, NULL);
    else
        stream_fail_errno(stream, "remove", path);
}
