#include "manager/session/files.h"

#include "common/wire/folders.h"
#include "manager/session/operation_spec.h"

enum { LONGEST_PATH = 2048, TRANSFER_QUIET_MS = 120000 };

bool file_path_check(const char *path, bool anywhere, struct error *err)
{
    scoped_free char *closed = xasprintf("/%s/", path);

    if (strlen(path) > LONGEST_PATH)
        return error_set(err, ERR_INVALID, "a path may have at most %d bytes; shorten it",
                         LONGEST_PATH);
    if (!utf8_is_valid(path, strlen(path)))
        return error_set(err, ERR_INVALID, "a path must be UTF-8; encode this one so");
    return anywhere ||
           (!strstr(closed, "/../") &&
            (path[0] != '/' || path_within(path, WORKSPACE) || conventional_folder_of(path))) ||
           error_set(err, ERR_INVALID,
                     "%.300s leads outside the workspace; use a path under " WORKSPACE
                     " with no \"..\", such as data/sales.csv",
                     path);
}

struct operation *file_operation(const struct file_request *file, struct operation_spec spec,
                                 struct error *err)
{
    /* In the workspace, "~" is a name like any other. */
    bool anchored = !file->anywhere && file->path[0] != '/';

    if (!file_path_check(file->path, file->anywhere, err)) {
        json_decref(spec.request);
        return NULL;
    }
    json_object_set_new(spec.request, "path",
                        json_sprintf("%s%s", anchored ? "./" : "", file->path));
    json_object_set_new(spec.request, "confined", json_boolean(!file->anywhere));
    spec.detail =
        json_pack("{s:s,s:s*}", "path", file->path, "to", json_get_text(spec.request, "to", NULL));
    return operation_start(file->session, file->caller, &spec, err);
}

static struct operation_spec plain(const char *op, bool audited, struct receiver to)
{
    return (struct operation_spec){
        .request = json_pack("{s:s}", "op", op), .action = audited ? op : NULL, .to = to};
}

static struct operation_spec transfer(const char *op, struct receiver to)
{
    struct operation_spec spec = plain(op, true, to);

    spec.quiet_ms = TRANSFER_QUIET_MS;
    spec.is_transfer = true;
    return spec;
}

static void download_describe(const struct receiver *to, const json_t *event)
{
    scoped_arena arena = {0};
    struct file_entry entry = reply_file_entry(event, &arena);

    if (to->download->described)
        to->download->described(&entry, to->arg);
}

static void download_deliver(const struct receiver *to, struct answer *answer,
                             const struct error *err)
{
    to->download->done(err, to->arg);
}

static struct operation_spec download(const char *op, const struct download_handler *handler,
                                      void *arg)
{
    struct operation_spec spec = transfer(op, (struct receiver){.download = handler, .arg = arg});

    spec.output = handler->output;
    spec.event = download_describe;
    spec.deliver = download_deliver;
    return spec;
}

struct operation *file_read(const struct file_request *file, const struct download_handler *handler,
                            void *arg, struct error *err)
{
    return file_operation(file, download("file.read", handler, arg), err);
}

static bool contents_check(struct answer *answer, struct error *err)
{
    struct file_entry entry = reply_file_entry(json_array_get(answer->events, 0), &answer->arena);

    return entry.type == FILE_REGULAR ||
           error_set(err, ERR_INVALID, "%.300s is a folder; name a file in it", entry.path);
}

static void contents_deliver(const struct receiver *to, struct answer *answer,
                             const struct error *err)
{
    to->contents(err ? NULL : &answer->outputs[0], err, to->arg);
}

struct operation *file_read_whole(const struct file_request *file, size_t limit,
                                  file_contents_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec =
        transfer("file.read", (struct receiver){.contents = done, .arg = arg});

    spec.gathers_output = true;
    spec.gather_limit = limit;
    spec.check = contents_check;
    spec.deliver = contents_deliver;
    return file_operation(file, spec, err);
}

static void entry_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct file_entry entry = reply_file_entry(answer->reply, &answer->arena);

    to->entry(err ? NULL : &entry, err, to->arg);
}

static void upload_accept(const struct receiver *to, const json_t *event)
{
    if (to->upload->accepted)
        to->upload->accepted(to->arg);
}

static void upload_deliver(const struct receiver *to, struct answer *answer,
                           const struct error *err)
{
    entry_deliver(&(struct receiver){.entry = to->upload->done, .arg = to->arg}, answer, err);
}

static struct operation_spec upload(const char *op, const struct upload_handler *handler, void *arg)
{
    struct operation_spec spec = transfer(op, (struct receiver){.upload = handler, .arg = arg});

    spec.drained = handler->drained;
    spec.event = upload_accept;
    spec.deliver = upload_deliver;
    return spec;
}

struct operation *file_write(const struct file_request *file, int64_t size,
                             const struct upload_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = upload("file.write", handler, arg);

    json_object_set_new(spec.request, "size", json_integer(MAX(size, 0)));
    json_object_set(spec.request, "attributes", file->attributes);
    return file_operation(file, spec, err);
}

struct operation *archive_read(const struct file_request *folder,
                               const struct download_handler *handler, void *arg, struct error *err)
{
    return file_operation(folder, download("archive.read", handler, arg), err);
}

struct operation *archive_write(const struct file_request *folder,
                                const struct upload_handler *handler, void *arg, struct error *err)
{
    return file_operation(folder, upload("archive.write", handler, arg), err);
}

struct operation *archive_zip(struct session *session, const struct caller *caller,
                              struct strings paths, const struct download_handler *handler,
                              void *arg, struct error *err)
{
    for (size_t i = 0; i < paths.count; i++) {
        if (!file_path_check(paths.items[i], true, err))
            return NULL;
    }
    struct operation_spec spec = download("archive.zip", handler, arg);
    json_object_set_new(spec.request, "paths", json_strings(paths));
    spec.detail = json_pack("{s:o}", "paths", json_strings(paths));
    return operation_start(session, caller, &spec, err);
}

static void listing_deliver(const struct receiver *to, struct answer *answer,
                            const struct error *err)
{
    struct file_listing listing = reply_file_listing(answer->reply, answer->events, &answer->arena);

    to->listing(err ? NULL : &listing, err, to->arg);
}

struct operation *file_list(const struct file_request *file, int depth, file_listing_fn *done,
                            void *arg, struct error *err)
{
    struct operation_spec spec =
        plain("file.list", false, (struct receiver){.listing = done, .arg = arg});

    json_object_set_new(spec.request, "depth", json_integer(depth));
    spec.deliver = listing_deliver;
    return file_operation(file, spec, err);
}

static struct operation_spec giving_entry(const char *op, bool audited, file_entry_fn *done,
                                          void *arg)
{
    struct operation_spec spec = plain(op, audited, (struct receiver){.entry = done, .arg = arg});

    spec.deliver = entry_deliver;
    return spec;
}

struct operation *file_stat(const struct file_request *file, file_entry_fn *done, void *arg,
                            struct error *err)
{
    return file_operation(file, giving_entry("file.stat", false, done, arg), err);
}

struct operation *file_make_folder(const struct file_request *file, file_entry_fn *done, void *arg,
                                   struct error *err)
{
    return file_operation(file, giving_entry("file.mkdir", true, done, arg), err);
}

struct operation *file_move(const struct file_request *file, const char *to, file_entry_fn *done,
                            void *arg, struct error *err)
{
    if (!file_path_check(to, file->anywhere, err))
        return NULL;
    struct operation_spec spec = giving_entry("file.move", true, done, arg);
    json_object_set_new(spec.request, "to", json_string(to));
    json_object_set_new(spec.request, "never_replaces", json_boolean(file->never_replaces));
    return file_operation(file, spec, err);
}

struct operation *file_remove(const struct file_request *file, operation_done_fn *done, void *arg,
                              struct error *err)
{
    return file_operation(
        file, plain("file.remove", true, (struct receiver){.done = done, .arg = arg}), err);
}
