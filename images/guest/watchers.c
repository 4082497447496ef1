#include "images/guest/watchers.h"

#include <errno.h>
#include <sys/inotify.h>

#include "images/guest/entry.h"
#include "images/guest/journal.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/walk.h"

enum { MOST_WATCHERS = 32, MOST_FOLDERS = 4096, MOST_UNREAD = 4096 };

static const struct {
    uint32_t mask;
    const char *type;
} change_types[] = {
    {IN_CREATE | IN_MOVED_TO, "create"}, {IN_MODIFY, "write"}, {IN_DELETE, "remove"},
    {IN_MOVED_FROM, "rename"},           {IN_ATTRIB, "chmod"},
};

struct watcher {
    int64_t id;
    char *root; /* a real path, ended by a slash */
    bool recursive, with_entries;
    json_t *unread;
    const char *problem;   /* why it has missed changes; or NULL */
    struct stream *stream; /* NULL for one that is polled */
    TAILQ_ENTRY(watcher) link;
};

/* Watchers whose trees overlap share these. */
struct folder {
    int descriptor;
    char *path; /* ended by a slash */
    TAILQ_ENTRY(folder) link;
};

static TAILQ_HEAD(, watcher) watchers = TAILQ_HEAD_INITIALIZER(watchers);
static TAILQ_HEAD(, folder) folders = TAILQ_HEAD_INITIALIZER(folders);
static size_t watcher_count, folder_count;
static struct event *notifications;
static const char *uploaded; /* a path whose arrival watchers_note_upload() will report itself */

static bool watcher_covers(const struct watcher *watcher, const char *folder)
{
    return watcher->recursive ? starts_with(folder, watcher->root) : equal(folder, watcher->root);
}

static bool is_wanted(const char *folder)
{
    const struct watcher *watcher;

    TAILQ_FOREACH(watcher, &watchers, link) {
        if (watcher_covers(watcher, folder))
            return true;
    }
    return false;
}

static void watchers_spoil(const char *folder, const char *problem)
{
    struct watcher *watcher;

    TAILQ_FOREACH(watcher, &watchers, link) {
        if (!folder || watcher_covers(watcher, folder))
            watcher->problem = problem;
    }
}

static void change_report(const char *path, const char *type)
{
    scoped_free char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path) + 1);
    struct watcher *watcher;
    struct stat status;

    TAILQ_FOREACH(watcher, &watchers, link) {
        if (!watcher_covers(watcher, folder))
            continue;
        if (json_array_size(watcher->unread) == MOST_UNREAD) {
            watcher->problem = "more than 4096 changes were left unread";
            continue;
        }
        const char *name = path + strlen(watcher->root);
        bool has_entry = watcher->with_entries && lstat(path, &status) == 0;
        json_array_append_new(watcher->unread,
                              json_pack("{s:o,s:s,s:o*}", "name", path_text(name), "type", type,
                                        "entry", has_entry ? entry_describe(path, &status) : NULL));
    }
}

static struct folder *folder_find(int descriptor)
{
    struct folder *folder;

    TAILQ_FOREACH(folder, &folders, link) {
        if (folder->descriptor == descriptor)
            break;
    }
    return folder;
}

/* False if nobody wants it watched, or it cannot be. */
static bool folder_add(const char *path)
{
    scoped_free char *closed = xasprintf("%s%s", path, ends_with(path, "/") ? "" : "/");
    uint32_t mask = IN_ONLYDIR;

    if (!is_wanted(closed))
        return false;
    for (size_t i = 0; i < COUNT_OF(change_types); i++)
        mask |= change_types[i].mask;
    bool has_room = folder_count < MOST_FOLDERS;
    int descriptor = has_room ? inotify_add_watch(event_get_fd(notifications), path, mask) : -1;
    if (!has_room || (descriptor < 0 && errno == ENOSPC))
        watchers_spoil(closed, "it has too many folders (4096, or fs.inotify.max_user_watches)");
    if (descriptor >= 0 && !folder_find(descriptor)) {
        struct folder *folder = xcalloc(1, sizeof *folder);
        *folder = (struct folder){.descriptor = descriptor, .path = xstrdup(closed)};
        TAILQ_INSERT_TAIL(&folders, folder, link);
        folder_count++;
    }
    return descriptor >= 0;
}

/* Drops those that nobody wants, and those at or below `gone`, which may be NULL. */
static void folders_prune(const char *gone)
{
    scoped_free char *prefix = gone ? xasprintf("%s/", gone) : NULL;
    struct folder *folder, *next;

    TAILQ_FOREACH_REMOVING(folder, next, &folders, link) {
        if (is_wanted(folder->path) && !(prefix && starts_with(folder->path, prefix)))
            continue;
        inotify_rm_watch(event_get_fd(notifications), folder->descriptor);
        TAILQ_REMOVE(&folders, folder, link);
        folder_count--;
        free(folder->path);
        free(folder);
    }
}

static enum walk_step tree_visit(const char *path, const struct stat *status, int depth, void *arg)
{
    const bool *is_new = arg;

    if (*is_new && !equal(path, uploaded))
        change_report(path, "create");
    return S_ISDIR(status->st_mode) && folder_add(path) ? WALK_ON : WALK_SKIP;
}

/* A new folder may have been filled before we could watch it, so its contents are reported. */
static void tree_add(const char *path, bool is_new)
{
    scoped_free char *closed = xasprintf("%s/", path);

    if (folder_add(path) && !walk_tree(path, tree_visit, &is_new))
        watchers_spoil(closed, "its folders are nested too deeply");
}

static void notification_handle(const struct inotify_event *event)
{
    const struct folder *folder = folder_find(event->wd);

    if (event->mask & IN_Q_OVERFLOW)
        watchers_spoil(NULL, "changes came faster than they could be noted");
    if (!folder || event->len == 0 || starts_with(event->name, UPLOAD_PREFIX))
        return;
    scoped_free char *path = xasprintf("%s%s", folder->path, event->name);
    if ((event->mask & IN_MOVED_TO) && equal(path, uploaded))
        return;
    for (size_t i = 0; i < COUNT_OF(change_types); i++) {
        if (event->mask & change_types[i].mask)
            change_report(path, change_types[i].type);
    }
    if ((event->mask & IN_ISDIR) && (event->mask & (IN_CREATE | IN_MOVED_TO)))
        tree_add(path, event->mask & IN_CREATE);
    else if ((event->mask & IN_ISDIR) && (event->mask & (IN_DELETE | IN_MOVED_FROM)))
        folders_prune(path);
}

/* One read, so that a flood of changes cannot keep the guest from its other work. */
static void notifications_read(void)
{
    static _Alignas(struct inotify_event) char buffer[256 * 1024];
    ssize_t size = read(event_get_fd(notifications), buffer, sizeof buffer);

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const void *)(buffer + at);
        notification_handle(event);
        at += (ssize_t)(sizeof *event + event->len);
    }
}

static void watcher_free(struct watcher *watcher)
{
    TAILQ_REMOVE(&watchers, watcher, link);
    json_decref(watcher->unread);
    free(watcher->root);
    free(watcher);
    folders_prune(NULL);
    watcher_count--;
    if (watcher_count == 0)
        watch_close(&notifications);
}

static void watcher_fail(const struct watcher *watcher, struct stream *stream)
{
    stream_fail(stream, "too_large",
                "cannot keep watching %.400s: %s; watch a smaller or quieter folder", watcher->root,
                watcher->problem);
}

static void follower_send(struct stream *stream)
{
    struct watcher *watcher = stream->owner;

    while (json_array_size(watcher->unread) > 0 &&
           stream_send_event(stream, json_incref(json_array_get(watcher->unread, 0))))
        json_array_remove(watcher->unread, 0);
    if (watcher->problem)
        watcher_fail(watcher, stream);
}

static void follower_closed(struct stream *stream)
{
    watcher_free(stream->owner);
}

static void followers_send(void)
{
    struct watcher *watcher, *next;

    TAILQ_FOREACH_REMOVING(watcher, next, &watchers, link) {
        if (watcher->stream)
            follower_send(watcher->stream);
    }
}

static void notifications_ready(evutil_socket_t fd, short what, void *arg)
{
    notifications_read();
    followers_send();
}

void watchers_note_upload(const char *path, bool replaced)
{
    if (!notifications)
        return;
    uploaded = path;
    notifications_read();
    uploaded = NULL;
    if (!replaced) {
        change_report(path, "create");
        change_report(path, "chmod");
    }
    change_report(path, "write");
    followers_send();
}

/* Fails the stream if nothing more can be watched. */
static bool notifications_prepare(struct stream *stream)
{
    if (watcher_count == MOST_WATCHERS) {
        stream_fail(stream, "limit_reached", "a sandbox holds at most %d watchers; stop one",
                    MOST_WATCHERS);
        return false;
    }
    if (notifications) {
        notifications_read(); /* what has happened so far is not the new watcher's news */
        return true;
    }
    int fd = inotify_init1(IN_CLOEXEC);
    if (fd < 0)
        stream_fail(stream, "limit_reached",
                    "too many sandboxes on this host are watching folders; try again later, or "
                    "have the operator raise fs.inotify.max_user_instances");
    else
        notifications = watch_open(fd, notifications_ready, NULL);
    return fd >= 0;
}

/* NULL if it failed the stream. */
static struct watcher *watcher_new(struct stream *stream, const json_t *request)
{
    static int64_t last_id;
    scoped_free char *path = path_for(stream, request, "path", true);
    scoped_free char *real = path ? path_resolve(path) : NULL;
    struct stat status;

    if (!path)
        return NULL;
    if (stat(real, &status) != 0 || access(real, R_OK) != 0) {
        stream_fail_errno(stream, "watch", path);
        return NULL;
    }
    if (!S_ISDIR(status.st_mode)) {
        stream_fail(stream, "invalid_request", "cannot watch %.512s: it is not a folder", path);
        return NULL;
    }
    if (!notifications_prepare(stream))
        return NULL;
    struct watcher *watcher = xcalloc(1, sizeof *watcher);
    *watcher = (struct watcher){.id = ++last_id,
                                .root = xasprintf("%s/", equal(real, "/") ? "" : real),
                                .recursive = json_get_flag(request, "recursive"),
                                .with_entries = json_get_flag(request, "entries"),
                                .unread = json_array()};
    TAILQ_INSERT_TAIL(&watchers, watcher, link);
    watcher_count++;
    tree_add(real, false);
    if (!watcher->problem)
        return watcher;
    watcher_fail(watcher, stream);
    watcher_free(watcher);
    return NULL;
}

void request_watch_follow(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {.credit = follower_send,
                                                  .closed = follower_closed};
    struct watcher *watcher = watcher_new(stream, request);

    if (watcher) {
        watcher->stream = stream;
        stream_adopt(stream, &handler, watcher);
        stream_send_event(stream, json_object());
    }
    followers_send();
}

void request_watch_create(struct stream *stream, json_t *request)
{
    const struct watcher *watcher = watcher_new(stream, request);

    if (watcher)
        stream_reply(stream, json_pack("{s:I}", "watcher", (json_int_t)watcher->id));
    followers_send();
}

static struct watcher *watcher_for(struct stream *stream, const json_t *request)
{
    struct watcher *watcher;

    TAILQ_FOREACH(watcher, &watchers, link) {
        if (!watcher->stream && watcher->id == json_get_integer(request, "watcher", 0))
            return watcher;
    }
    stream_fail(stream, "not_found", "there is no such watcher; it may have been stopped");
    return NULL;
}

void request_watch_read(struct stream *stream, json_t *request)
{
    struct watcher *watcher = watcher_for(stream, request);

    if (!watcher)
        return;
    notifications_ready(-1, 0, NULL);
    if (watcher->problem && json_array_size(watcher->unread) == 0) {
        watcher_fail(watcher, stream);
        return;
    }
    struct journal *journal = journal_new();
    for (size_t i = 0; i < json_array_size(watcher->unread); i++)
        journal_add_event(journal, json_incref(json_array_get(watcher->unread, i)));
    json_array_clear(watcher->unread);
    journal_finish(journal, json_object());
    journal_follow(journal, stream);
    journal_release(journal);
}

void request_watch_remove(struct stream *stream, json_t *request)
{
    struct watcher *watcher = watcher_for(stream, request);

    if (watcher) {
        watcher_free(watcher);
        stream_reply(stream, NULL);
    }
}
