#include "images/guest/changes.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "images/guest/file_times.h"
#include "images/guest/footprint.h"
#include "images/guest/journal.h"
#include "images/guest/paths.h"
#include "images/guest/requests.h"
#include "images/guest/suspects.h"
#include "images/guest/walk.h"

/* These keep a cell quick, and its reply within one frame. */
enum { MOST_VISITS = 50000, MOST_PATHS = 1000, MOST_PATH_BYTES = 96 * 1024 };
enum { PAGE_PATHS = 10000, PAGE_BYTES = 1024 * 1024 };

struct stamp {
    ino_t inode;
    off_t size;
    int64_t changed_ns;
};

struct changes {
    int64_t since_ns;
    /* A time from the tick in which the cell began proves nothing. Those few files are noted
     * beforehand and compared afterwards. */
    struct stamp *recent;
    size_t recent_count;
    TAILQ_ENTRY(changes) link;
};

struct search {
    struct changes *changes;
    /* Gets each file whose time is late enough. False ends the search. */
    bool (*found)(struct search *search, const char *path, const struct stamp *stamp);
    size_t visits_left;
    bool missed; /* some of the workspace was not searched */
    char **paths;
    size_t path_count, path_bytes;
    const char *after; /* a page has only the paths that sort after this */
    bool has_next_page;
};

static TAILQ_HEAD(, changes) running = TAILQ_HEAD_INITIALIZER(running); /* the oldest first */
static bool is_large; /* the workspace, when it was last walked */

/* The newest cell whose list of files was too long for its reply. */
static struct {
    char *cell;
    struct changes *changes;
} cut;

/* Where libraries keep their own things. */
static const char *const skipped_folders[] = {".cache", ".config", ".local", ".ipython",
                                              "__pycache__"};

static bool was_noted(const struct changes *changes, const struct stamp *stamp)
{
    for (size_t i = 0; i < changes->recent_count; i++) {
        const struct stamp *noted = &changes->recent[i];
        if (noted->inode == stamp->inode)
            return noted->size == stamp->size && noted->changed_ns == stamp->changed_ns;
    }
    return false;
}

/* tmpfs tells by the size, which spares every cell two readings of the empty data folder. */
static bool folder_is_known_empty(const struct stat *status)
{
    enum { EMPTY_TMPFS_FOLDER = 40 };
    static struct statfs workspace;

    if (!workspace.f_type)
        statfs(".", &workspace);
    return workspace.f_type == TMPFS_MAGIC && status->st_size == EMPTY_TMPFS_FOLDER;
}

static bool is_on_another_device(const struct stat *status)
{
    static struct stat workspace;

    if (!workspace.st_mode)
        stat(".", &workspace);
    return status->st_dev != workspace.st_dev;
}

static bool is_in_skipped_folder(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(skipped_folders); i++) {
        const char *name = skipped_folders[i];
        for (const char *at = strstr(path, name); at; at = strstr(at + 1, name)) {
            if (at[-1] == '/' && at[strlen(name)] == '/')
                return true;
        }
    }
    return false;
}

static enum walk_step folder_visit(struct search *search, const char *path,
                                   const struct stat *status)
{
    for (size_t i = 0; i < COUNT_OF(skipped_folders); i++) {
        if (equal(strrchr(path, '/') + 1, skipped_folders[i]))
            return WALK_SKIP;
    }
    if (is_on_another_device(status) || is_dataset_root(status))
        return WALK_SKIP; /* a dataset */
    if (folder_is_known_empty(status))
        return WALK_SKIP;
    search->missed |= !folder_is_readable(status);
    return WALK_ON;
}

static enum walk_step entry_visit(const char *path, const struct stat *status, int depth, void *arg)
{
    struct search *search = arg;
    struct stamp stamp = {status->st_ino, status->st_size, changed_ns(status)};

    if (search->visits_left == 0)
        return WALK_STOP;
    search->visits_left--;
    if (S_ISDIR(status->st_mode))
        return folder_visit(search, path, status);
    if (!S_ISREG(status->st_mode) || stamp.changed_ns < search->changes->since_ns)
        return WALK_ON;
    return search->found(search, path, &stamp) ? WALK_ON : WALK_STOP;
}

static void search_walk(struct search *search)
{
    if (!walk_tree(WORKSPACE, entry_visit, search))
        search->missed = true;
}

/* False, with nothing found, if the suspects cannot tell. */
static bool search_suspects(struct search *search)
{
    scoped_json *changed = suspects_changed_since(TAILQ_FIRST(&running)->since_ns);
    const char *path;
    const json_t *unused;
    struct stat status;

    json_object_foreach(changed, path, unused) {
        if (is_in_skipped_folder(path) || lstat(shortest_way_to(path), &status) != 0)
            continue;
        if (entry_visit(path, &status, 0, search) == WALK_STOP) {
            search->missed = true;
            break;
        }
    }
    return changed != NULL;
}

static void search_run(struct search *search)
{
    search->visits_left = MOST_VISITS;
    if (is_large && search_suspects(search))
        return;
    search_walk(search);
    is_large = MOST_VISITS - search->visits_left >= LARGE_WORKSPACE;
}

static bool recent_add(struct search *search, const char *path, const struct stamp *stamp)
{
    struct changes *changes = search->changes;

    changes->recent = xrealloc(changes->recent, (changes->recent_count + 1) * sizeof *stamp);
    changes->recent[changes->recent_count++] = *stamp;
    return true;
}

struct changes *changes_begin(void)
{
    struct changes *changes = xcalloc(1, sizeof *changes);
    struct search search = {.changes = changes, .found = recent_add};
    bool was_large = is_large;

    changes->since_ns = settled_before_ns();
    TAILQ_INSERT_TAIL(&running, changes, link);
    search_run(&search);
    if (is_large && !was_large) /* the walk may have been cut */
        search_run(&search);
    return changes;
}

static void changes_free(struct changes *changes)
{
    if (changes)
        free(changes->recent);
    free(changes);
}

static int path_compare(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorts the paths, and keeps the first `count`. */
static void search_keep(struct search *search, size_t count)
{
    qsort(search->paths, search->path_count, sizeof *search->paths, path_compare);
    while (search->path_count > count)
        free(search->paths[--search->path_count]);
}

/* As JSON, where a control character takes six bytes. */
static size_t encoded_size(const char *text)
{
    size_t size = 0;

    for (const unsigned char *byte = (const void *)text; *byte; byte++)
        size += *byte < ' ' ? 6 : *byte == '"' || *byte == '\\' ? 2 : 1;
    return size;
}

static bool reply_add(struct search *search, const char *path, const struct stamp *stamp)
{
    if (was_noted(search->changes, stamp))
        return true;
    scoped_free char *name = utf8_escape(path);

    search->path_bytes += encoded_size(name);
    if (search->path_count == MOST_PATHS || search->path_bytes > MOST_PATH_BYTES)
        return false;
    search->paths[search->path_count++] = xstrdup(name);
    return true;
}

json_t *changes_finish(struct changes *changes, const char *cell)
{
    char *paths[MOST_PATHS];
    struct search search = {.changes = changes, .found = reply_add, .paths = paths};
    json_t *list = json_array();

    search_run(&search);
    TAILQ_REMOVE(&running, changes, link);
    search_keep(&search, MOST_PATHS);
    for (size_t i = 0; i < search.path_count; i++)
        json_array_append_new(list, json_string(paths[i]));
    search_keep(&search, 0);
    changes_free(search.missed ? cut.changes : changes);
    if (search.missed) {
        free(cut.cell);
        cut.cell = xstrdup(cell);
        cut.changes = changes;
    }
    return json_pack("{s:o,s:b}", "files", list, "files_truncated", search.missed);
}

/* The paths have room for two pages, so that however many files there are, memory is bounded. */
static bool page_add(struct search *search, const char *path, const struct stamp *stamp)
{
    scoped_free char *name = utf8_escape(path);

    if (strcmp(name, search->after) <= 0 || was_noted(search->changes, stamp))
        return true;
    if (search->path_count == 2 * (size_t)PAGE_PATHS)
        search_keep(search, PAGE_PATHS);
    search->paths[search->path_count++] = xstrdup(name);
    search->has_next_page |= search->path_count > PAGE_PATHS;
    return true;
}

void request_cell_files(struct stream *stream, json_t *request)
{
    const char *cell = json_get_text(request, "cell", "");

    if (!equal(cell, cut.cell)) {
        stream_fail(stream, "not_found",
                    "\"%.80s\" is not this session's newest execution with files_truncated", cell);
        return;
    }
    scoped_free char **paths = xcalloc(2 * (size_t)PAGE_PATHS, sizeof *paths);
    struct search search = {.changes = cut.changes,
                            .found = page_add,
                            .visits_left = SIZE_MAX,
                            .paths = paths,
                            .after = json_get_text(request, "after", "")};
    struct journal *journal = journal_new();
    size_t sent = 0;

    search_walk(&search);
    search_keep(&search, PAGE_PATHS);
    while (sent < search.path_count && journal_size(journal) < PAGE_BYTES)
        journal_add_event(journal, json_pack("{s:s}", "path", paths[sent++]));
    journal_finish(journal,
                   json_pack("{s:b,s:b}", "more", search.has_next_page || sent < search.path_count,
                             "truncated", search.missed));
    search_keep(&search, 0);
    journal_follow(journal, stream);
    journal_release(journal);
}
