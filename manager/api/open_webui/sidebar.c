/* The file sidebar. Each callback's argument is the request. */
#include "manager/api/download.h"
#include "manager/api/open_webui/open_webui.h"
#include "manager/api/upload.h"

enum { MOST_ARCHIVED = 1000, LONGEST_ARCHIVE_REQUEST = 100 * 1024 };

static const char *directory_of(const struct http_request *request)
{
    const char *directory = http_query(request, "directory");

    return directory && *directory ? directory : WORKSPACE;
}

static void listed(const struct file_listing *listing, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(entries, webui_entry(&listing->entries[i]));
    http_reply_json(arg, 200,
                    json_pack("{s:s,s:o,s:b}", "dir", listing->path, "entries", entries,
                              "truncated", listing->truncated));
}

static void list_step(struct http_request *request, struct session *session)
{
    struct file_request folder = webui_file(request, session, directory_of(request));
    struct error err;

    api_await(request, file_list(&folder, 1, listed, request, &err), &err);
}

void webui_list(struct http_request *request)
{
    webui_with_session(request, list_step);
}

/* Open WebUI looks for an AGENTS.md at every turn of every chat, which must not cost a sandbox. */
static void with_existing_session(struct http_request *request, webui_step *step)
{
    struct error err;

    if (!webui_user_check(request))
        return;
    if (webui_session(request)) {
        webui_with_session(request, step);
    } else {
        error_set(&err, ERR_NOT_FOUND, "this user has no files yet; upload one");
        http_reply_error(request, &err);
    }
}

static void folder_refuse(struct http_request *request)
{
    struct error err;

    error_set(&err, ERR_INVALID, "that is a folder; name a file in it");
    http_reply_error(request, &err);
}

static void view_step(struct http_request *request, struct session *session)
{
    const char *served = http_parameter(request, "path");
    scoped_free char *rooted = served ? xasprintf("/%s", served) : NULL;
    struct file_request file =
        webui_file(request, session, rooted ? rooted : webui_query(request, "path"));

    if (file.path)
        api_download(request, &file, webui_media_type(file.path), folder_refuse);
}

void webui_view(struct http_request *request)
{
    with_existing_session(request, view_step);
}

/* Whole or not at all, since the sidebar's editor saves what it was given. */
static void was_read(const struct span *contents, const struct error *err, void *arg)
{
    struct error binary;

    if (api_refused(arg, err))
        return;
    json_t *lines = webui_lines(http_query(arg, "path"), *contents, 1, INT64_MAX, &binary);
    http_reply_json(arg, lines ? 200 : 415,
                    lines ? lines : json_pack("{s:s}", "detail", binary.text));
}

static void read_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_query(request, "path"));
    struct error err;

    if (!file.path)
        return;
    const char *type = webui_media_type(file.path);
    if (starts_with(type, "image/") && !ends_with(type, "+xml"))
        api_download(request, &file, type, folder_refuse);
    else
        api_await(request, file_read_whole(&file, WEBUI_LARGEST_READ, was_read, request, &err),
                  &err);
}

void webui_read(struct http_request *request)
{
    with_existing_session(request, read_step);
}

static void upload_step(struct http_request *request, struct session *session)
{
    api_upload(request, session,
               &(struct upload_plan){
                   .folder = directory_of(request), .describe = webui_written, .takes_one = true});
}

void webui_upload(struct http_request *request)
{
    webui_with_session(request, upload_step);
}

static void folder_found(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct error taken;

    if (!entry) {
        http_reply_error(arg, err);
    } else if (entry->final_type == FILE_FOLDER) {
        http_reply_json(arg, 200, json_pack("{s:s}", "path", entry->path));
    } else {
        error_set(&taken, ERR_CONFLICT, "%.300s is a file; choose another name", entry->path);
        http_reply_error(arg, &taken);
    }
}

/* To upload a folder, the sidebar makes each part of it, whether or not that exists. */
static void folder_made(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct file_request folder =
        webui_file(arg, webui_session(arg), json_get_text(http_json(arg), "path", ""));
    struct error failure;

    if (err && err->kind == ERR_CONFLICT && folder.session)
        api_await(arg, file_stat(&folder, folder_found, arg, &failure), &failure);
    else
        folder_found(entry, err, arg);
}

static void mkdir_step(struct http_request *request, struct session *session)
{
    struct file_request folder = webui_file(request, session, webui_field(request, "path"));
    struct error err;

    if (folder.path)
        api_await(request, file_make_folder(&folder, folder_made, request, &err), &err);
}

void webui_mkdir(struct http_request *request)
{
    webui_with_session(request, mkdir_step);
}

static void removed(const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_pack("{s:s}", "path", http_query(arg, "path")));
}

static void delete_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_query(request, "path"));
    struct error err;

    if (file.path)
        api_await(request, file_remove(&file, removed, request, &err), &err);
}

void webui_delete(struct http_request *request)
{
    with_existing_session(request, delete_step);
}

static void moved(const struct file_entry *entry, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:O,s:s}", "source", json_object_get(http_json(arg), "source"),
                                  "destination", entry->path));
}

static void move_step(struct http_request *request, struct session *session)
{
    struct file_request file = webui_file(request, session, webui_field(request, "source"));
    const char *to = file.path ? webui_field(request, "destination") : NULL;
    struct error err;

    file.never_replaces = true;
    if (to)
        api_await(request, file_move(&file, to, moved, request, &err), &err);
}

void webui_move(struct http_request *request)
{
    with_existing_session(request, move_step);
}

static bool archived_check(const json_t *given, struct strings paths, struct error *err)
{
    if (paths.count == 0 || paths.count != json_array_size(given))
        return error_set(err, ERR_INVALID, "paths must be a list of one or more strings");
    return (paths.count <= MOST_ARCHIVED &&
            json_dumpb(given, NULL, 0, JSON_COMPACT) <= LONGEST_ARCHIVE_REQUEST) ||
           error_set(err, ERR_TOO_LARGE,
                     "one archive takes at most %d paths, of %d bytes in all; choose their folder",
                     MOST_ARCHIVED, LONGEST_ARCHIVE_REQUEST);
}

static void archive_step(struct http_request *request, struct session *session)
{
    scoped_arena arena = {0};
    const json_t *given = json_object_get(http_json(request), "paths");
    struct strings paths = strings_of_json(given, &arena);
    struct error err;

    if (archived_check(given, paths, &err))
        api_download_zip(request, session, paths);
    else
        http_reply_error(request, &err);
}

void webui_archive(struct http_request *request)
{
    with_existing_session(request, archive_step);
}
