#include "cli/downloads.h"

#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"
#include "common/wire/folders.h"

struct fetch {
    const struct downloads *wanted;
    json_t *listings; /* by folder */
    int64_t room;
};

/* When in doubt, it does. */
static bool data_folder_holds(struct fetch *fetch, const char *below)
{
    const char *name = path_last_name(below);
    scoped_free char *folder = xasprintf(SANDBOX_DATA "%.*s", (int)(name - below), below);
    struct error err;

    if (!json_object_get(fetch->listings, folder)) {
        json_t *listing = remote_get(fetch->wanted->session, "files", folder, &err);
        if (!listing)
            return err.kind != ERR_NOT_FOUND && err.kind != ERR_INVALID;
        json_object_set_new(fetch->listings, folder, listing);
    }
    return !remote_listing_lacks(json_object_get(fetch->listings, folder), name);
}

/* Nothing records where an earlier run's uploads came from, but an upload keeps the end of its
 * source's path. */
static bool may_have_been_uploaded(struct fetch *fetch, const char *local)
{
    scoped_free char *real = realpath(local, NULL);
    scoped_free char *escaped = real ? utf8_escape(real) : NULL;

    for (const char *end = escaped; end; end = strchr(end + 1, '/')) {
        if (data_folder_holds(fetch, end))
            return true;
    }
    return false;
}

static bool fetch_to(struct fetch *fetch, const char *path, const char *wanted, struct error *err)
{
    /* /workspace/a and /home/user/workspace/a want the same name. */
    bool is_taken = json_list_has(fetch->wanted->saved, wanted) ||
                    uploads_include(fetch->wanted->uploads, wanted) ||
                    (fetch->wanted->has_earlier_uploads && may_have_been_uploaded(fetch, wanted));
    scoped_free char *destination = is_taken ? save_reserve(wanted, err) : xstrdup(wanted);

    if (!destination || !save_make_parents(destination, err))
        return false;
    if (!remote_download(fetch->wanted->session, path, destination, &fetch->room, err)) {
        if (is_taken)
            unlink(destination);
        return false;
    }
    scoped_free char *shown = utf8_escape(destination);
    json_array_append_new(fetch->wanted->saved, json_string(shown));
    terminal_print(stderr, STYLE_GOOD, "Saved %s\n", shown);
    return true;
}

/* As a cell's reply would name it. */
static char *path_in_home(const char *path)
{
    const struct conventional_folder *folder = conventional_folder_of(path);
    const char *relative = remote_relative_path(path);

    if (folder)
        return xasprintf("%s%s", folder->place, path_within(path, folder->path));
    return *relative == '/' ? xstrdup(path) : xasprintf(SANDBOX_HOME "/%s", relative);
}

char *downloads_local_name(const char *path)
{
    scoped_free char *whole = path_in_home(path);
    const char *name = remote_relative_path(whole);

    if (path_within(whole, AGENTS_PLACE))
        name += strlen(".");
    return starts_with(whole, SANDBOX_HOME "/") && path_is_plain(name) ? xstrdup(name) : NULL;
}

/* The sandbox chose these names, so none may leave the folder, be hidden or replace an input. */
static bool fetch_file(struct fetch *fetch, const char *path, struct error *err)
{
    scoped_free char *name = downloads_local_name(path);

    if (!name) {
        terminal_print(stderr, STYLE_WARN, "Not fetched, as it is hidden: %s\n", path);
        return true;
    }
    scoped_free char *escaped = xasprintf("%s/%s", fetch->wanted->folder, name);
    scoped_free char *original = path_unescaped(xstrdup(escaped));

    /* Some file systems take only UTF-8. */
    return fetch_to(fetch, path, original, err) ||
           (!equal(original, escaped) && fetch_to(fetch, path, escaped, err));
}

/* The cell's files, then those of the named ones that are not among them. */
static json_t *paths_wanted(const struct downloads *downloads)
{
    json_t *paths = downloads->made_by ? json_strings(downloads->made_by->files) : json_array();
    const json_t *named;
    size_t i;

    json_array_foreach(downloads->named, i, named) {
        scoped_free char *path = path_in_home(json_string_value(named));
        if (!json_list_has(paths, path))
            json_array_append_new(paths, json_string(path));
    }
    return paths;
}

bool downloads_fetch(const struct downloads *downloads, struct error *err)
{
    scoped_json *listings = json_object();
    struct fetch fetch = {.wanted = downloads,
                          .listings = listings,
                          .room = downloads->session->facts->limits.workspace_bytes};
    struct error incomplete;
    bool is_whole = !downloads->made_by ||
                    remote_complete_files(downloads->session, downloads->made_by, &incomplete);
    scoped_json *paths = paths_wanted(downloads);
    scoped_arena arena = {0};
    struct strings files = strings_of_json(paths, &arena);
    size_t failures = 0;
    bool has_only_missing = true;

    for (size_t i = 0; i < files.count; i++) {
        if (i > 0 && equal(files.items[i], files.items[i - 1]))
            error_set(err, ERR_INVALID, "a name that is not UTF-8 is spelt like %s; rename it",
                      files.items[i]);
        else if (fetch_file(&fetch, files.items[i], err))
            continue;
        if (interrupt_pending() || err->kind == ERR_ENDED || err->kind == ERR_UNAVAILABLE)
            return error_prefix(err, "%zu files were not fetched", files.count - i);
        terminal_print(stderr, STYLE_WARN, "Not saved: %s\n", err->text);
        failures++;
        has_only_missing &= err->kind == ERR_NOT_FOUND;
    }
    if (!is_whole)
        return error_set(err, ERR_TOO_LARGE, "%s", incomplete.text);
    return failures == 0 ||
           error_set(err, has_only_missing ? ERR_NOT_FOUND : ERR_TOO_LARGE,
                     "%zu of %zu files were not saved; see above", failures, files.count);
}
