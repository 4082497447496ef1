#include "manager/api/download.h"
#include "manager/api/native/native.h"
#include "manager/session/survey.h"

#define PLOTLY_SCRIPT "/opt/paddock/plotly.js" /* in the image, so no code can change it */

/* A request and the operation that serves it. It lasts until either is over. */
struct transfer {
    struct http_request *request;
    struct operation *operation;
};

/* False if the request was refused. */
static bool file_of(struct http_request *request, struct file_request *file)
{
    const char *path = http_parameter(request, "path");

    *file = (struct file_request){.caller = api_caller(request), .path = path ? path : ""};
    file->session = native_session(request);
    return file->session != NULL;
}

static void transfer_abandoned(void *arg)
{
    scoped_free struct transfer *transfer = arg;

    operation_cancel(transfer->operation);
}

static struct transfer *transfer_new(struct http_request *request)
{
    struct transfer *transfer = xcalloc(1, sizeof *transfer);

    transfer->request = request;
    return transfer;
}

static void transfer_await(struct transfer *transfer, const struct error *err)
{
    if (transfer->operation) {
        http_on_abandoned(transfer->request, transfer_abandoned, transfer);
    } else {
        http_reply_error(transfer->request, err);
        free(transfer);
    }
}

static bool upload_data(const char *bytes, size_t size, void *arg)
{
    return operation_write(((struct transfer *)arg)->operation, bytes, size);
}

static void upload_end(void *arg)
{
    operation_end(((struct transfer *)arg)->operation);
}

static void upload_accepted(void *arg)
{
    static const struct http_body_handler handler = {upload_data, upload_end};

    http_body_accept(((struct transfer *)arg)->request, &handler, arg);
}

static void upload_drained(void *arg)
{
    http_body_resume(((struct transfer *)arg)->request);
}

static void upload_done(const struct file_entry *entry, const struct error *err, void *arg)
{
    scoped_free struct transfer *transfer = arg;

    if (!api_refused(transfer->request, err))
        http_reply_json(
            transfer->request, 201,
            json_pack("{s:s,s:I}", "path", entry->path, "size", (json_int_t)entry->size));
}

static bool is_unencoded(const struct http_request *request)
{
    const char *encoding = http_header(request, "Content-Encoding");

    return !encoding || equal(encoding, "identity");
}

void native_file_put(struct http_request *request)
{
    static const struct upload_handler handler = {upload_accepted, upload_drained, upload_done};
    struct file_request file;
    struct error err;

    if (!file_of(request, &file))
        return;
    struct transfer *transfer = transfer_new(request);
    if (!is_unencoded(request))
        error_set(&err, ERR_INVALID,
                  "a file is stored as it is sent; send it without Content-Encoding");
    else if (ends_with(file.path, "/"))
        error_set(&err, ERR_INVALID, "%.300s names a folder; add the file's name", file.path);
    else
        transfer->operation =
            file_write(&file, http_body_length(request), &handler, transfer, &err);
    transfer_await(transfer, &err);
}

static void archive_unpacked(const struct file_entry *folder, const struct error *err, void *arg)
{
    scoped_free struct transfer *transfer = arg;

    if (!api_refused(transfer->request, err))
        http_reply_json(transfer->request, 201, json_pack("{s:s}", "path", folder->path));
}

void native_archive_put(struct http_request *request)
{
    static const struct upload_handler handler = {.drained = upload_drained,
                                                  .done = archive_unpacked};
    struct file_request folder;
    struct error err;

    if (!file_of(request, &folder))
        return;
    struct transfer *transfer = transfer_new(request);
    /* The sandbox knows gzip by its contents, so that encoding needs no heed. */
    if (is_unencoded(request) || equal(http_header(request, "Content-Encoding"), "gzip"))
        transfer->operation = archive_write(&folder, &handler, transfer, &err);
    else
        error_set(&err, ERR_INVALID, "send a tar as it is, or gzipped, with no other encoding");
    if (transfer->operation)
        upload_accepted(transfer);
    transfer_await(transfer, &err);
}

void native_archive_get(struct http_request *request)
{
    struct file_request folder;

    if (file_of(request, &folder))
        api_download_archive(request, &folder);
}

static json_t *entry_describe(const struct file_entry *entry)
{
    return JSON_OBJECT_OF({
        {"name", json_string(entry->name)},
        {"path", json_string(entry->path)},
        {"type", json_string(file_type_name(entry->type))},
        {"size", json_integer(entry->size)},
        {"modified_at", json_time(entry->modified_ms)},
    });
}

static void listing_done(const struct file_listing *listing, const struct error *err, void *arg)
{
    if (api_refused(arg, err))
        return;
    json_t *entries = json_array();
    for (size_t i = 0; i < listing->count; i++)
        json_array_append_new(entries, entry_describe(&listing->entries[i]));
    http_reply_json(arg, 200,
                    json_pack("{s:s,s:o,s:b}", "path", listing->path, "entries", entries,
                              "truncated", listing->truncated));
}

static void folder_list(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, file_list(&file, 1, listing_done, request, &err), &err);
}

void native_file_get(struct http_request *request)
{
    struct file_request file;

    if (file_of(request, &file))
        api_download(request, &file, NULL, folder_list);
}

void native_file_delete(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, file_remove(&file, api_reply_no_content, request, &err), &err);
}

static void file_described(const struct description *description, const struct error *err,
                           void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200, json_incref(description->document));
}

void native_file_describe(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (!file_of(request, &file))
        return;
    file.anywhere = file.path[0] == '/'; /* a dataset may be mounted outside the workspace */
    api_await(request, survey_file(&file, file_described, request, &err), &err);
}

static void thumbnail_made(const struct thumbnail *thumbnail, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:s,s:o,s:o}", "mime", thumbnail->mime, "base64",
                                  json_span(thumbnail->base64), "note",
                                  json_span(thumbnail->note)));
}

void native_file_thumbnail(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, survey_picture(&file, thumbnail_made, request, &err), &err);
}

static void plotly_missing(struct http_request *request)
{
    struct error err;

    error_set(&err, ERR_NOT_FOUND, PLOTLY_SCRIPT " is no file; run `agentctl image build`");
    http_reply_error(request, &err);
}

void native_plotly_get(struct http_request *request)
{
    struct file_request file;

    if (!file_of(request, &file))
        return;
    file.path = PLOTLY_SCRIPT;
    file.anywhere = true;
    api_download(request, &file, NULL, plotly_missing);
}
