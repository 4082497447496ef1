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
        return (file->session = e2b_running_sandbox(request)) != NULL;
    http_reply_error(request, &err);
    return false;
}

json_t *e2b_metadata(const json_t *entry)
{
    scoped_json *metadata = json_object();
    const char *name;
    json_t *value;

    json_object_foreach(json_object_get(entry, "attributes"), name, value) {
        if (starts_with(name, METADATA_PREFIX) && json_is_string(value))
            json_object_set(metadata, name + strlen(METADATA_PREFIX), value);
    }
    return json_object_size(metadata) > 0 ? json_incref(metadata) : NULL;
}

/* As `ls -l` shows them. */
static json_t *permissions_describe(const char *type, int64_t mode)
{
    char text[] = "-rwxrwxrwx";

    for (int bit = 0; bit < 9; bit++) {
        if (!(mode & (S_IRUSR >> bit)))
            text[1 + bit] = '-';
    }
    text[0] = *(equal(type, "folder") ? "d" : equal(type, "link") ? "l" : "-");
    return json_string(text);
}

json_t *e2b_entry(const json_t *entry)
{
    const char *type = json_get_text(entry, "type", NULL);
    const char *shown = json_get_text(entry, "target_type", type); /* a link shows its target's */
    int64_t mode = json_get_integer(entry, "mode", 0) & 0777;
    const char *owner = json_get_integer(entry, "uid", 0) == 0 ? "root" : "user";

    return json_pack(
        "{s:s,s:s,s:s,s:I,s:I,s:o,s:s,s:s,s:o,s:b,s:s*,s:o*}", "name",
        json_get_text(entry, "name", ""), "path", json_get_text(entry, "path", ""), "type",
        equal(shown, "folder") ? "FILE_TYPE_DIRECTORY"
        : equal(shown, "link") ? "FILE_TYPE_SYMLINK"
                               : "FILE_TYPE_FILE",
        "size", (json_int_t)json_get_integer(entry, "size", 0), "mode", (json_int_t)mode,
        "permissions", permissions_describe(type, mode), "owner", owner, "group", owner,
        "modifiedTime", json_time(MAX(json_get_integer(entry, "modified_ms", 0), 1)), "isSymlink",
        equal(type, "link"), "symlinkTarget", json_get_text(entry, "target", NULL), "metadata",
        e2b_metadata(entry));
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
        api_download(request, &file, folder_refuse);
}

static void entry_found(json_t *entry, const struct error *err, void *arg)
{
    scoped_json *reply = json_pack("{s:o}", "entry", e2b_entry(entry));

    api_reply_relayed.done(reply, err, arg);
}

static const struct call_handler reply_entry = {.done = entry_found};

void e2b_stat(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_stat(&file, &reply_entry, request, &err), &err);
}

/* By name, with each folder's contents right after it. */
static int in_walk_order(const void *a, const void *b)
{
    const unsigned char *left = (const void *)json_get_text(*(json_t *const *)a, "path", "");
    const unsigned char *right = (const void *)json_get_text(*(json_t *const *)b, "path", "");

    while (*left && *left == *right)
        left++, right++;
    return (*left == '/' ? 1 : *left * 2) - (*right == '/' ? 1 : *right * 2);
}

static void folder_listed(json_t *listing, const struct error *err, void *arg)
{
    const json_t *found = json_object_get(listing, "events");
    size_t count = json_array_size(found);
    struct error too_many;

    if (err || json_get_flag(listing, "truncated")) {
        error_set(&too_many, ERR_TOO_LARGE,
                  "there are more than %zu entries; list a smaller folder, or with less depth",
                  count);
        http_reply_error(arg, err ? err : &too_many);
        return;
    }
    scoped_free json_t **sorted = xcalloc(count, sizeof *sorted);
    json_t *entries = json_array();

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(found, i);
    qsort(sorted, count, sizeof *sorted, in_walk_order);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(entries, e2b_entry(sorted[i]));
    http_reply_json(arg, 200, json_pack("{s:o}", "entries", entries));
}

void e2b_list_folder(struct http_request *request)
{
    static const struct call_handler handler = {.done = folder_listed};
    struct file_request file;
    int64_t depth = 1;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request,
                  field_number(http_json(request), "depth", 0, DEEPEST_LISTING, &depth, &err)
                      ? file_list(&file, (int)MAX(depth, 1), &handler, request, &err)
                      : NULL,
                  &err);
}

/* To the SDKs, "already_exists" means that the folder is there. */
static void obstacle_found(json_t *entry, const struct error *err, void *arg)
{
    const char *type = json_get_text(entry, "target_type", json_get_text(entry, "type", NULL));
    struct error in_the_way;

    error_set(&in_the_way, ERR_INVALID, "%.300s exists, and is not a directory",
              json_get_text(entry, "path", ""));
    if (equal(type, "folder"))
        http_reply_json(
            arg, 409,
            json_pack("{s:s,s:s}", "code", "already_exists", "message", "the directory exists"));
    else
        http_reply_error(arg, err ? err : &in_the_way);
}

static void folder_made(json_t *entry, const struct error *err, void *arg)
{
    static const struct call_handler handler = {.done = obstacle_found};
    struct file_request file;
    struct error failure;

    if (!err || err->kind != ERR_CONFLICT)
        entry_found(entry, err, arg);
    else if (e2b_file_of(arg, http_json(arg), "path", &file))
        api_await(arg, file_stat(&file, &handler, arg, &failure), &failure);
}

void e2b_make_folder(struct http_request *request)
{
    static const struct call_handler handler = {.done = folder_made};
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_make_folder(&file, &handler, request, &err), &err);
}

void e2b_move(struct http_request *request)
{
    const char *to = "";
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "source", &file))
        api_await(request,
                  field_string(http_json(request), "destination", &to, &err)
                      ? file_move(&file, to, &reply_entry, request, &err)
                      : NULL,
                  &err);
}

/* Removing what is not there succeeds. */
static void entry_removed(json_t *reply, const struct error *err, void *arg)
{
    rpc_reply_empty.done(reply, err && err->kind != ERR_NOT_FOUND ? err : NULL, arg);
}

void e2b_remove(struct http_request *request)
{
    static const struct call_handler handler = {.done = entry_removed};
    struct file_request file;
    struct error err;

    if (e2b_file_of(request, http_json(request), "path", &file))
        api_await(request, file_remove(&file, &handler, request, &err), &err);
}
