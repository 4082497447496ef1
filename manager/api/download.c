#include "manager/api/download.h"

#include "common/wire/frame.h"

struct download {
    struct http_request *request;
    struct operation *operation;
    void (*on_folder)(struct http_request *request);
    int64_t left; /* of what was promised */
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

static void download_described(const struct file_entry *entry, void *arg)
{
    struct download *download = arg;

    if (http_stream_has_begun(download->request) || entry->type == FILE_FOLDER)
        return;
    download->left = entry->size;
    /* The guest sends a window's worth unasked, so to wait for room is to start again. */
    if (!http_stream_reserve(download->request, MIN(download->left, WIRE_WINDOW))) {
        download_abandoned(download);
        return;
    }
    http_set_header(download->request, "Content-Disposition", "attachment");
    http_stream_begin(download->request, 200,
                      &(struct http_stream){.content_type = "application/octet-stream",
                                            .length = download->left,
                                            .sent = download_sent,
                                            .arg = download});
}

static void download_data(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct download *download = arg;

    size = MIN(size, (size_t)download->left);
    download->left -= (int64_t)size;
    if (size > 0)
        http_stream_write(download->request, bytes, size);
}

static void download_done(const struct error *err, void *arg)
{
    scoped_free struct download *download = arg;

    if (err)
        http_reply_error(download->request, err);
    else if (http_stream_has_begun(download->request))
        http_stream_end(download->request, true);
    else
        download->on_folder(download->request);
}

void api_download(struct http_request *request, const struct file_request *file,
                  void (*on_folder)(struct http_request *request))
{
    static const struct download_handler handler = {download_described, download_data,
                                                    download_done};
    struct download *download = xcalloc(1, sizeof *download);
    struct error err;

    *download = (struct download){.request = request, .on_folder = on_folder};
    download->operation = file_read(file, &handler, download, &err);
    if (download->operation)
        http_on_abandoned(request, download_abandoned, download);
    else
        download_done(&err, download);
}
