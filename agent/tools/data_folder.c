#include "agent/tools/data_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "clients/c/interrupt.h"
#include "clients/c/save.h"
#include "clients/c/text.h"

#ifdef __APPLE__
#define st_mtim st_mtimespec
#endif

enum { MAX_ENTRIES = 500000, MAX_DEPTH = 128, MAX_PATTERN = 512, MAX_SPELLINGS = 64 };
enum { LONGEST_OMISSIONS = 1024, GLANCED_ENTRIES = 5000 };

void data_place_release(struct data_place *place)
{
    free(place->name);
    free(place->real);
    *place = (struct data_place){0};
}

void data_files_add(struct data_files *files, const struct data_place *file)
{
    if (files->count == files->capacity) {
        files->capacity = 2 * files->capacity + 16;
        files->items = xrealloc(files->items, files->capacity * sizeof *files->items);
    }
    files->items[files->count++] =
        (struct data_file){xstrdup(file->name), file->size, file->modified_ms};
}

void data_files_release(struct data_files *files)
{
    for (size_t i = 0; i < files->count; i++)
        free(files->items[i].name);
    free(files->items);
    *files = (struct data_files){0};
}

/* Without empty and "." segments. */
static char *tidy_path(const char *path)
{
    struct text tidy = {0};

    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        if (length > 1 || (length == 1 && *path != '.'))
            text_format(&tidy, "%s%.*s", tidy.length ? "/" : "", (int)length, path);
    }
    return text_take(&tidy);
}

static bool lies_plainly_within(const char *real, const char *root)
{
    size_t length = equal(root, "/") ? 0 : strlen(root);

    return equal(real, root) ||
           (starts_with(real, root) && real[length] == '/' && path_is_plain(real + length + 1));
}

/* The name of the file that the root is; or NULL. */
static const char *only_file(const char *root)
{
    struct stat status;

    return root && stat(root, &status) == 0 && S_ISREG(status.st_mode) ? path_last_name(root)
                                                                       : NULL;
}

char *data_base(const char *root)
{
    const char *file = only_file(root);

    return file ? xstrndup(root, MAX((size_t)(file - root) - 1, 1)) : xstrdup_or_null(root);
}

bool data_resolve(const char *root, const char *path, struct data_place *place, struct error *err)
{
    const char *file = only_file(root);
    struct stat status;

    *place = (struct data_place){.name = tidy_path(path)};
    if (!*place->name && (!root || file)) {
        place->is_folder = true;
        return true;
    }
    bool is_plain = path_is_plain(place->name) || equal(place->name, file);
    if (file && equal(place->name, file)) {
        place->real = xstrdup(root);
    } else if (root && !file && is_plain) {
        scoped_free char *joined = path_unescaped(xasprintf("%s/%s", root, place->name));
        place->real = realpath(joined, NULL);
    }
    if (is_plain && !place->real)
        return error_set(err, ERR_NOT_FOUND,
                         "the data folder has no /%s; find files with glob_search", place->name);
    if (!place->real || !lies_plainly_within(place->real, root))
        return error_set(err, ERR_FORBIDDEN, "%s is hidden or outside the data folder", path);
    if (stat(place->real, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)))
        return error_set(err, ERR_INVALID, "%s is not a file or a folder", path);
    place->is_folder = S_ISDIR(status.st_mode);
    place->size = status.st_size;
    place->modified_ms = (int64_t)status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
    return true;
}

/* Adds every spelling of the pattern's {a,b} groups, or one more than MAX_SPELLINGS. */
static void expand_braces(const char *pattern, json_t *spellings)
{
    const char *close = strchr(pattern, '}'), *open = close;

    while (open && *open != '{')
        open = open > pattern ? open - 1 : NULL;
    if (!open) {
        json_array_append_new(spellings, json_text(pattern, strlen(pattern)));
        return;
    }
    for (const char *at = open + 1; at <= close && json_array_size(spellings) <= MAX_SPELLINGS;) {
        int length = (int)strcspn(at, ",}");
        scoped_free char *spelling =
            xasprintf("%.*s%.*s%s", (int)(open - pattern), pattern, length, at, close + 1);
        expand_braces(spelling, spellings);
        at += length + 1;
    }
}

static const char *next_segment(const char *path)
{
    const char *slash = strchr(path, '/');

    return slash ? slash + 1 : path + strlen(path);
}

static bool glob_matches(const char *pattern, const char *path)
{
    if (!*pattern || !*path)
        return !*pattern && !*path;
    scoped_free char *wanted = xstrndup(pattern, strcspn(pattern, "/"));
    scoped_free char *segment = xstrndup(path, strcspn(path, "/"));

    if (!equal(wanted, "**"))
        return fnmatch(wanted, segment, 0) == 0 &&
               glob_matches(next_segment(pattern), next_segment(path));
    while (starts_with(next_segment(pattern), "**/"))
        pattern = next_segment(pattern);
    return !*next_segment(pattern) || glob_matches(next_segment(pattern), path) ||
           glob_matches(pattern, next_segment(path));
}

struct walk {
    const char *root;
    size_t prefix_length; /* of a name, before the part that the pattern must match */
    json_t *spellings;
    struct data_files *found;
    int max_depth, entries, max_entries;
    struct text *omissions;
    bool omissions_are_cut;
};

static void walk_consider(struct walk *walk, const char *name)
{
    const json_t *spelling;
    size_t i;

    json_array_foreach(walk->spellings, i, spelling) {
        scoped_data_place place = {0};
        struct error unreachable;
        if (!glob_matches(json_string_value(spelling), name + walk->prefix_length))
            continue;
        if (data_resolve(walk->root, name, &place, &unreachable) && !place.is_folder)
            data_files_add(walk->found, &place);
        return;
    }
}

static void walk_note_omission(struct walk *walk, const char *folder, const char *why)
{
    if (walk->omissions->length < LONGEST_OMISSIONS) {
        text_format(walk->omissions, "\n[The folder /%.200s was left out: %s]", folder, why);
    } else if (!walk->omissions_are_cut) {
        text_add(walk->omissions, "\n[So were more folders]");
        walk->omissions_are_cut = true;
    }
}

/* Links to folders are not followed: what they may reach is listed under its own name. */
static void walk_folder(struct walk *walk, const char *folder, int depth)
{
    scoped_free char *path = path_unescaped(xasprintf("%s/%s", walk->root, folder));
    DIR *listing = depth < MAX_DEPTH ? opendir(path) : NULL;
    struct stat status;

    if (!listing) {
        walk_note_omission(walk, folder, depth < MAX_DEPTH ? strerror(errno) : "it lies too deep");
        return;
    }
    for (const struct dirent *entry = readdir(listing); entry && !interrupt_pending();
         entry = readdir(listing)) {
        if (entry->d_name[0] == '.')
            continue;
        if (++walk->entries > walk->max_entries)
            break;
        scoped_free char *own_name = utf8_escape(entry->d_name);
        scoped_free char *name = xasprintf("%s%s%s", folder, *folder ? "/" : "", own_name);
        scoped_free char *on_disk = xasprintf("%s/%s", path, entry->d_name);
        if (lstat(on_disk, &status) != 0 || !S_ISDIR(status.st_mode))
            walk_consider(walk, name);
        else if (depth < walk->max_depth)
            walk_folder(walk, name, depth + 1);
    }
    closedir(listing);
}

static int newest_first(const void *left, const void *right)
{
    const struct data_file *a = left, *b = right;

    if (a->modified_ms != b->modified_ms)
        return a->modified_ms > b->modified_ms ? -1 : 1;
    return strcmp(a->name, b->name);
}

static int pattern_depth(const char *pattern)
{
    int depth = 0;

    for (const char *slash = strchr(pattern, '/'); slash; slash = strchr(slash + 1, '/'))
        depth++;
    return strstr(pattern, "**") ? MAX_DEPTH : depth;
}

static bool glob_within(const char *root, const char *folder, const char *pattern, int max_entries,
                        struct data_files *found, struct text *omissions, struct error *err)
{
    scoped_data_place start = {0};
    scoped_json *spellings = json_array();
    scoped_free char *tidy = tidy_path(pattern);

    if (!data_resolve(root, folder, &start, err))
        return false;
    if (!start.is_folder || strlen(tidy) > MAX_PATTERN)
        return error_set(err, ERR_INVALID,
                         "give a folder as the path, and a pattern under %d bytes", MAX_PATTERN);
    struct walk walk = {.root = root,
                        .prefix_length = *start.name ? strlen(start.name) + 1 : 0,
                        .spellings = spellings,
                        .found = found,
                        .omissions = omissions,
                        .max_entries = max_entries,
                        .max_depth = pattern_depth(tidy)};
    expand_braces(tidy, spellings);
    if (json_array_size(spellings) > MAX_SPELLINGS) {
        error_set(err, ERR_INVALID, "the pattern's {a,b} groups make over %d patterns; use fewer",
                  MAX_SPELLINGS);
        return NULL;
    }
    if (start.real)
        walk_folder(&walk, start.name, 0);
    else if (only_file(root))
        walk_consider(&walk, only_file(root));
    if (walk.entries > max_entries)
        return error_set(err, ERR_TOO_LARGE, "/%s holds over %d entries; search a folder within it",
                         start.name, max_entries);
    if (found->count > 0)
        qsort(found->items, found->count, sizeof *found->items, newest_first);
    return true;
}

bool data_glob(const char *root, const char *folder, const char *pattern, struct data_files *found,
               struct text *omissions, struct error *err)
{
    return glob_within(root, folder, pattern, MAX_ENTRIES, found, omissions, err);
}

bool data_glance(const char *root, struct data_files *found)
{
    scoped_text omissions = {0};
    struct error too_many;

    if (glob_within(root, "/", "**", GLANCED_ENTRIES, found, &omissions, &too_many))
        return omissions.length == 0;
    data_files_release(found);
    glob_within(root, "/", "*", GLANCED_ENTRIES, found, &omissions, &too_many);
    return false;
}
