#include "cli/downloads.h"

#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"

struct fetch {
    struct remote_session *session;
    const char *folder;
    json_t *uploads, *saved;
    int64_t room;
};

static bool fetch_to(struct fetch *fetch, const char *path, const char *wanted, struct error *err)
{
    bool is_input = uploads_include(fetch->uploads, wanted);
    scoped_free char *destination = is_input ? save_reserve(wanted, err) : xstrdup(wanted);

    if (!destination || !save_make_parents(destination, err))
        return false;
    if (!remote_download(fetch->session, path, destination, &fetch->room, err)) {
        if (is_input)
            unlink(destination);
        return false;
    }
    scoped_free char *shown = utf8_escape(destination);
    json_array_append_new(fetch->saved, json_string(shown));
    terminal_print(stderr, STYLE_GOOD, "Saved %s\n", shown);
    return true;
}

/* The sandbox chose these names, so none may leave the folder, be hidden or replace an input. */
static bool fetch_file(struct fetch *fetch, const char *path, struct error *err)
{
    if (!starts_with(path, SANDBOX_HOME "/") || !path_is_plain(remote_relative_path(path))) {
        terminal_print(stderr, STYLE_WARN, "Not fetched, as it is hidden: %s\n", path);
        return true;
    }
    scoped_free char *escaped = xasprintf("%s/%s", fetch->folder, remote_relative_path(path));
    scoped_free char *original = path_unescaped(xstrdup(escaped));

    /* Some file systems take only UTF-8. */
    return fetch_to(fetch, path, original, err) ||
           (!equal(original, escaped) && fetch_to(fetch, path, escaped, err));
}

bool downloads_fetch(struct remote_session *session, struct execution_reply *execution,
                     const char *folder, json_t *uploads, json_t *saved, struct error *err)
{
    struct fetch fetch = {.session = session,
                          .folder = folder,
                          .uploads = uploads,
                          .saved = saved,
                          .room = session->facts->limits.workspace_bytes};
    struct error incomplete;
    bool is_whole = remote_complete_files(session, execution, &incomplete);
    struct strings files = execution->files;
    size_t failures = 0;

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
    }
    if (!is_whole)
        return error_set(err, ERR_TOO_LARGE, "%s", incomplete.text);
    return failures == 0 ||
           error_set(err, ERR_TOO_LARGE, "%zu of %zu files were not saved; see above", failures,
                     files.count);
}
