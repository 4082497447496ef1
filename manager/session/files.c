#include "manager/session/files.h"

#include "manager/session/internal.h"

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
            (path[0] != '/' || starts_with(closed + 1, WORKSPACE "/"))) ||
           error_set(err, ERR_INVALID,
                     "%.300s leads outside the workspace; use a path under " WORKSPACE
                     " with no \"..\", such as data/sales.csv",
                     path);
}

struct operation *file_operation(const struct file_request *file, struct operation_spec spec,
                                 const struct call_handler *handler, void *arg, struct error *err)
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
    return operation_start(file->session, file->caller, &spec, handler, arg, err);
}

static struct operation_spec plain(const char *op, bool audited)
{
    return (struct operation_spec){.request = json_pack("{s:s}", "op", op),
                                   .action = audited ? op : NULL};
}

static struct operation_spec transfer(const char *op)
{
    struct operation_spec spec = plain(op, true);

    spec.quiet_ms = TRANSFER_QUIET_MS;
    spec.is_transfer = true;
    return spec;
}

struct operation *file_read(const struct file_request *file, const struct call_handler *handler,
                            void *arg, struct error *err)
{
    return file_operation(file, transfer("file.read"), handler, arg, err);
}

static json_t *contents_encode(json_t *reply, const struct gathered outputs[2], struct error *err)
{
    const json_t *entry = json_array_get(json_object_get(reply, "events"), 0);

    if (!equal(json_get_text(entry, "type", NULL), "file")) {
        error_set(err, ERR_INVALID, "%.300s is a folder; name a file in it",
                  json_get_text(entry, "path", "that"));
        return NULL;
    }
    return json_pack("{s:I,s:o}", "size", (json_int_t)outputs[0].size, "base64",
                     json_base64(outputs[0].bytes, outputs[0].size));
}

struct operation *file_read_whole(const struct file_request *file, size_t limit,
                                  const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = transfer("file.read");

    spec.interpret = contents_encode;
    spec.gather_limit = limit;
    return file_operation(file, spec, handler, arg, err);
}

struct operation *file_write(const struct file_request *file, int64_t size,
                             const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = transfer("file.write");

    json_object_set_new(spec.request, "size", json_integer(MAX(size, 0)));
    json_object_set(spec.request, "attributes", file->attributes);
    return file_operation(file, spec, handler, arg, err);
}

struct operation *file_list(const struct file_request *file, int depth,
                            const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = plain("file.list", false);

    json_object_set_new(spec.request, "depth", json_integer(depth));
    return file_operation(file, spec, handler, arg, err);
}

struct operation *file_stat(const struct file_request *file, const struct call_handler *handler,
                            void *arg, struct error *err)
{
    return file_operation(file, plain("file.stat", false), handler, arg, err);
}

struct operation *file_make_folder(const struct file_request *file,
                                   const struct call_handler *handler, void *arg, struct error *err)
{
    return file_operation(file, plain("file.mkdir", true), handler, arg, err);
}

struct operation *file_move(const struct file_request *file, const char *to,
                            const struct call_handler *handler, void *arg, struct error *err)
{
    if (!file_path_check(to, file->anywhere, err))
        return NULL;
    struct operation_spec spec = plain("file.move", true);
    json_object_set_new(spec.request, "to", json_string(to));
    return file_operation(file, spec, handler, arg, err);
}

struct operation *file_remove(const struct file_request *file, const struct call_handler *handler,
                              void *arg, struct error *err)
{
    return file_operation(file, plain("file.remove", true), handler, arg, err);
}
