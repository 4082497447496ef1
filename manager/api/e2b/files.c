/* Reading a file, and the calls that move no contents. Each callback's argument is the request. */
#include <sys/stat.h>

#include "manager/api/download.h"
#include "manager/api/e2b/rpc.h"

enum { DEEPEST_LISTING = 1000000 };

bool e2b_file_of(struct http_request *request, const json_t *message, const char *field,
                 struct file_request *file)
{
    struct error err;

    *file = (struct file_request){.caller = api_caller(request), .path = "", .anywhere = true};
    if (field_string(message, field, &file->path, &err))
        file->session = e2b_running_sandbox(request);
    else
        http_reply_error(request, &err);
    return file->session != NULL;
}

json_t *e2b_metadata(const struct file_entry *entry)
{
    scoped_json *metadata = json_object();

    for (size_t i = 0; i < entry->attributes.count; i++) {
        const struct pair *attribute = &entry->attributes.items[i];
        if (starts_with(attribute->name, METADATA_PREFIX))
            json_object_set_new(metadata, attribute->name + strlen(METADATA_PREFIX),
                                json_span(attribute->value));
    }
    return json_object_size(metadata) > 0 ? json_incref(metadata) : NULL;
}

/* As `ls -l` shows them. */
static json_t *permissions_describe(const struct file_entry *entry)
{
    static const char letters[] = {
        [FILE_REGULAR] = '-', [FILE_FOLDER] = 'd', [FILE_LINK] = 'l', [FILE_OTHER] = '-'};
    char text[] = "-rwxrwxrwx";

    text[0] = letters[entry->type];
    for (int bit = 0; bit < 9; bit++) {
        if (!(entry->permissions & (S_IRUSR >> bit)))
            text[1 + bit] = '-';
    }
    return json_string(text);
}

json_t *e2b_entry(const struct file_entry *entry)
{
    static const char *const types[] = {[FILE_REGULAR] = "FILE_TYPE_FILE",
                                        [FILE_FOLDER] = "FILE_TYPE_DIRECTORY",
                                        [FILE_LINK] = "FILE_TYPE_SYMLINK",
                                        [FILE_OTHER] = "FILE_TYPE_FILE"};
    const char *owner = entry->is_roots ? "root" : "user";

    return JSON_OBJECT_OF({
        {"name", json_string(entry->name)},
        {"path", json_string(entry->path)},
        {"type", json_string(types[entry->final_type])},
        {"size", json_integer(entry->size)},
        {"mode", json_integer(entry->permissions)},
        {"permissions", permissions_describe(entry)},
        {"owner", json_string(owner)},
        {"group", json_string(owner)},
        {"modifiedTime", json_time(entry->modified_ms)},
        {"isSymlink", json_boolean(entry->type == FILE_LINK)},
        {"symlinkTarget", json_string(entry->target)},
        {"metadata", e2b_metadata(entry)},
    });
}

static void folder_refuse(struct http_request *request)
{
    struct error err;

    error_set(&err, ERR_INVALID, "that path is a directory; list it, or name a file in it");
    http_reply_error(request, &err);
}

void e2b_download(struct http_request *request)
{
    scoped_json *query = json_pack("{s:s?}", "path", http_query(request, "path"));
    struct file_request file;

    if (e2b_file_of(request, query, "path", &file))
        api_download(request, &file, NULL, folder_refuse);
}

static void entry_found(const struct file_entry *entry, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_pack("{s:o}", "entry", e2b_entry(entry)));
}

void e2b_stat(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_stat(&file, entry_found, request, &err), &err);
}

static void folder_listed(const struct file_listing *listing, const struct error *err, void *arg)
{
    struct error too_many;

    if (api_refused(arg, err))
        return;
    if (listing->truncated) {
        error_set(&too_many, ERR_TOO_LARGE,
                  "there are more than %zu entries; list a smaller folder, or with less depth",
                  listing->count);
        http_reply_error(arg, &too_many);
        return;
    }
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(entries, e2b_entry(&listing->entries[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "entries", entries));
}

void e2b_list_folder(struct http_request *request)
{
    struct file_request file;
    int64_t depth = 1;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request,
                  field_number(http_json(request), "depth", 0, DEEPEST_LISTING, &depth, &err)
                      ? file_list(&file, (int)MAX(depth, 1), folder_listed, request, &err)
                      : NULL,
                  &err);
}

/* To the SDKs, "already_exists" means that the folder is there. */
static void obstacle_found(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct error in_the_way;

    if (api_refused(arg, err))
        return;
    error_set(&in_the_way, ERR_INVALID, "%.300s exists, and is not a directory", entry->path);
    if (entry->final_type == FILE_FOLDER)
        http_reply_json(
            arg, 409,
            json_pack("{s:s,s:s}", "code", "already_exists", "message", "the directory exists"));
    else
        http_reply_error(arg, &in_the_way);
}

static void folder_made(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct file_request file;
    struct error failure;

    if (!err || err->kind != ERR_CONFLICT)
        entry_found(entry, err, arg);
    else if (e2b_file_of(arg, http_json(arg), "path", &file))
        api_await(arg, file_stat(&file, obstacle_found, arg, &failure), &failure);
}

void e2b_make_folder(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_make_folder(&file, folder_made, request, &err), &err);
}

void e2b_move(struct http_request *request)
{
    const char *to = "";
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "source", &file))
        api_await(request,
                  field_string(http_json(request), "destination", &to, &err)
                      ? file_move(&file, to, entry_found, request, &err)
                      : NULL,
                  &err);
}

/* Removing what is not there succeeds. */
static void entry_removed(const struct error *err, void *arg)
{
    rpc_reply_empty(err && err->kind != ERR_NOT_FOUND ? err : NULL, arg);
}

void e2b_remove(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_remove(&file, entry_removed, request, &err), &err);
}
