#include "manager/api/download.h"

#include "common/wire/frame.h"

struct download {
    struct http_request *request;
    struct operation *operation;
    void (*on_no_contents)(struct http_request *request);
    const char *content_type;
    bool is_shown; /* by a browser, and not saved */
    int64_t left;  /* of what was promised */
};

static void download_sent(size_t size, void *arg)
{
    operation_grant(((struct download *)arg)->operation, size);
}

static void download_abandoned(void *arg)
{
    scoped_free struct download *download = arg;

    operation_cancel(download->operation);
}

/* `length` is -1 if it is unknown. False if the download is gone. */
static bool download_begin(struct download *download, int64_t length)
{
    download->left = length < 0 ? INT64_MAX : length;
    /* The guest sends a window's worth unasked, so to wait for room is to start again. */
    if (!http_stream_reserve(download->request, MIN(download->left, WIRE_WINDOW))) {
        download_abandoned(download);
        return false;
    }
    if (!download->is_shown)
        http_set_header(download->request, "Content-Disposition", "attachment");
    http_stream_begin(download->request, 200,
                      &(struct http_stream){.content_type = download->content_type,
                                            .length = length,
                                            .sent = download_sent,
                                            .arg = download});
    return true;
}

static void file_described(const struct file_entry *entry, void *arg)
{
    struct download *download = arg;

    if (!http_stream_has_begun(download->request) && entry->type != FILE_FOLDER)
        download_begin(download, entry->size);
}

static void download_data(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct download *download = arg;

    size = MIN(size, (size_t)download->left);
    download->left -= (int64_t)size;
    if (size > 0)
        http_stream_write(download->request, bytes, size);
}

/* The reply begins only with the first bytes, so that an early failure can still name its cause. */
static void archive_data(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct download *download = arg;

    if (http_stream_has_begun(download->request) || download_begin(download, -1))
        download_data(is_stderr, bytes, size, download);
}

static void download_done(const struct error *err, void *arg)
{
    scoped_free struct download *download = arg;

    if (err)
        http_reply_error(download->request, err);
    else if (http_stream_has_begun(download->request))
        http_stream_end(download->request, true);
    else
        download->on_no_contents(download->request);
}

static void download_await(struct download *download, const struct error *err)
{
    if (download->operation)
        http_on_abandoned(download->request, download_abandoned, download);
    else
        download_done(err, download);
}

void api_download(struct http_request *request, const struct file_request *file,
                  const char *shown_as, void (*on_folder)(struct http_request *request))
{
    static const struct download_handler handler = {file_described, download_data, download_done};
    struct download *download = xcalloc(1, sizeof *download);
    struct error err;

    *download = (struct download){.request = request,
                                  .on_no_contents = on_folder,
                                  .content_type = shown_as ? shown_as : "application/octet-stream",
                                  .is_shown = shown_as != NULL};
    download->operation = file_read(file, &handler, download, &err);
    download_await(download, &err);
}

static void archive_missing(struct http_request *request)
{
    struct error err;

    error_set(&err, ERR_UNAVAILABLE, "the sandbox sent no archive; try again");
    http_reply_error(request, &err);
}

static const struct download_handler archive_handler = {.output = archive_data,
                                                        .done = download_done};

static struct download *archive_download_new(struct http_request *request, const char *content_type)
{
    struct download *download = xcalloc(1, sizeof *download);

    *download = (struct download){
        .request = request, .on_no_contents = archive_missing, .content_type = content_type};
    return download;
}

void api_download_archive(struct http_request *request, const struct file_request *folder)
{
    struct download *download = archive_download_new(request, "application/x-tar");
    struct error err;

    download->operation = archive_read(folder, &archive_handler, download, &err);
    download_await(download, &err);
}

void api_download_zip(struct http_request *request, struct session *session, struct strings paths)
{
    struct download *download = archive_download_new(request, "application/zip");
    struct error err;

    download->operation =
        archive_zip(session, api_caller(request), paths, &archive_handler, download, &err);
    download_await(download, &err);
}
