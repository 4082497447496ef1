#include "manager/api/download.h"
#include "manager/api/native/native.h"
#include "manager/session/survey.h"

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
    return (file->session = native_session(request)) != NULL;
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

static void upload_accepted(json_t *event, void *arg)
{
    static const struct http_body_handler handler = {upload_data, upload_end};

    http_body_accept(((struct transfer *)arg)->request, &handler, arg);
}

static void upload_drained(void *arg)
{
    http_body_resume(((struct transfer *)arg)->request);
}

static void upload_done(json_t *entry, const struct error *err, void *arg)
{
    scoped_free struct transfer *transfer = arg;

    if (err)
        http_reply_error(transfer->request, err);
    else
        http_reply_json(transfer->request, 201,
                        json_pack("{s:s,s:I}", "path", json_get_text(entry, "path", ""), "size",
                                  (json_int_t)json_get_integer(entry, "size", 0)));
}

void native_file_put(struct http_request *request)
{
    static const struct call_handler handler = {
        .event = upload_accepted, .drained = upload_drained, .done = upload_done};
    const char *encoding = http_header(request, "Content-Encoding");
    struct file_request file;
    struct error err;

    if (!file_of(request, &file))
        return;
    struct transfer *transfer = transfer_new(request);
    if (encoding && !equal(encoding, "identity"))
        error_set(&err, ERR_INVALID,
                  "a file is stored as it is sent; send it without Content-Encoding");
    else if (ends_with(file.path, "/"))
        error_set(&err, ERR_INVALID, "%.300s names a folder; add the file's name", file.path);
    else
        transfer->operation =
            file_write(&file, http_body_length(request), &handler, transfer, &err);
    transfer_await(transfer, &err);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(json_get_text(*(json_t *const *)a, "name", ""),
                  json_get_text(*(json_t *const *)b, "name", ""));
}

static json_t *entry_describe(const json_t *entry)
{
    return json_pack("{s:s,s:s,s:s,s:I,s:o}", "name", json_get_text(entry, "name", ""), "path",
                     json_get_text(entry, "path", ""), "type",
                     json_get_text(entry, "type", "other"), "size",
                     (json_int_t)json_get_integer(entry, "size", 0), "modified_at",
                     json_time(MAX(json_get_integer(entry, "modified_ms", 0), 1)));
}

static void listing_done(json_t *listing, const struct error *err, void *arg)
{
    if (err) {
        http_reply_error(arg, err);
        return;
    }
    const json_t *found = json_object_get(listing, "events");
    size_t count = json_array_size(found);
    scoped_free json_t **sorted = xcalloc(count, sizeof *sorted);
    json_t *entries = json_array();

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(found, i);
    qsort(sorted, count, sizeof *sorted, by_name);
    for (size_t i = 0; i < count; i++)
        json_array_append_new(entries, entry_describe(sorted[i]));
    http_reply_json(arg, 200,
                    json_pack("{s:s,s:o,s:b}", "path", json_get_text(listing, "path", ""),
                              "entries", entries, "truncated",
                              json_get_flag(listing, "truncated")));
}

static void folder_list(struct http_request *request)
{
    static const struct call_handler handler = {.done = listing_done};
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, file_list(&file, 1, &handler, request, &err), &err);
}

void native_file_get(struct http_request *request)
{
    struct file_request file;

    if (file_of(request, &file))
        api_download(request, &file, folder_list);
}

void native_file_delete(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, file_remove(&file, &api_reply_no_content, request, &err), &err);
}

void native_file_describe(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, survey_file(&file, &api_reply_relayed, request, &err), &err);
}

void native_file_thumbnail(struct http_request *request)
{
    struct file_request file;
    struct error err;

    if (file_of(request, &file))
        api_await(request, survey_picture(&file, &api_reply_relayed, request, &err), &err);
}
