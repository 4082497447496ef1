/* Finding and fetching the files that a cell made. The sandbox chose their names and their sizes.
 */
#include <errno.h>

#include "clients/c/remote.h"
#include "clients/c/url.h"
#include "common/units.h"

static json_t *page_fetch(struct remote_session *session, const char *execution, const char *after,
                          struct error *err)
{
    scoped_free char *route = remote_execution_route(session, execution, "files");
    scoped_text url = {0};

    text_add(&url, route);
    url_add_query(&url, "after", after);
    return client_get(session->client, url.bytes, err);
}

bool remote_complete_files(struct remote_session *session, struct execution_reply *execution,
                           struct error *err)
{
    scoped_json *files = json_array();
    const char *last = NULL;
    bool has_more = execution->files_truncated, is_cut = false;

    if (!has_more)
        return true;
    while (has_more) {
        scoped_json *page = page_fetch(session, execution->id, last, err);
        if (!page)
            return error_prefix(err, "the code wrote more files than were listed");
        json_t *paths = json_object_get(page, "files");
        json_array_extend(files, paths);
        last = json_string_value(json_array_get(files, json_array_size(files) - 1));
        has_more = json_get_flag(page, "has_more") && json_array_size(paths) > 0;
        is_cut |= json_get_flag(page, "truncated");
    }
    arena_hold(&execution->arena, files);
    execution->files = strings_of_json(files, &execution->arena);
    execution->files_truncated = is_cut;
    return !is_cut || error_set(err, ERR_TOO_LARGE,
                                "some folders cannot be read or are nested too deeply, so their "
                                "files are left out; make them readable, or zip them");
}

static bool remote_fetch(struct remote_session *session, const char *path, FILE *file, int64_t room,
                         struct error *err)
{
    scoped_free char *route = remote_route(session, "files", path);
    struct client_call call = {
        .method = "GET", .path = route, .download = file, .download_room = room};
    scoped_json *reply = client_send(session->client, &call, err);

    if (json_is_object(reply))
        return error_set(err, ERR_INVALID, "it is a folder; name a file in it, or zip it first");
    if (!reply && err->kind == ERR_TOO_LARGE)
        error_set(err, ERR_TOO_LARGE,
                  "the files would take more than the %s that the sandbox's workspace holds, so "
                  "some are sparse or links to one another; compress them, or use a larger policy",
                  size_text(session->facts->limits.workspace_bytes).text);
    return reply != NULL;
}

/* Setting the size makes a hole of any zeros at the end. */
static bool file_settle(FILE *file)
{
    return fflush(file) == 0 && ftruncate(fileno(file), ftello(file)) == 0;
}

bool remote_download(struct remote_session *session, const char *path, const char *destination,
                     int64_t *room, struct error *err)
{
    const char *slash = strrchr(destination, '/');
    scoped_free char *partial =
        xasprintf("%.*s.%s.part", slash ? (int)(slash + 1 - destination) : 0, destination,
                  client_new_idempotency_key().text);
    scoped_file *file = fopen(partial, "wbxe");

    if (file && !remote_fetch(session, path, file, *room, err)) {
        error_prefix(err, "cannot download %s", path);
    } else if (!file || !file_settle(file) || rename(partial, destination) != 0) {
        error_set(err, ERR_INVALID, "cannot write %s: %s", destination, strerror(errno));
    } else {
        *room -= ftello(file);
        return true;
    }
    unlink(partial);
    return false;
}
