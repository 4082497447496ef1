/* "file.read": an event that describes the file, then its contents as credit allows. For a
 * folder, the event is all. */
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "images/guest/paths.h"
#include "images/guest/requests.h"

struct download {
    int fd;
    int64_t left; /* the size is promised at the start, so later growth is not sent */
};

static void download_advance(struct stream *stream)
{
    static char chunk[WIRE_MAX_PAYLOAD / 2];
    struct download *download = stream->owner;

    while (download->left > 0 && stream->credit > 0) {
        int64_t wanted = MIN(MIN(download->left, stream->credit), (int64_t)sizeof chunk);
        ssize_t count = read(download->fd, chunk, (size_t)wanted);
        if (count <= 0) {
            stream_fail(stream, "conflict", "the file shrank while it was read; try again");
            return;
        }
        stream_send(stream, FRAME_DATA, chunk, (size_t)count);
        download->left -= count;
    }
    if (download->left == 0)
        stream_reply(stream, NULL);
}

static void download_closed(struct stream *stream)
{
    struct download *download = stream->owner;

    close(download->fd);
    free(download);
}

void request_file_read(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {.credit = download_advance,
                                                  .closed = download_closed};
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;
    struct statfs mount;

    if (!path)
        return;
    /* O_NONBLOCK, since opening a FIFO would wait for a writer. */
    scoped_fd fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) != 0 || fstatfs(fd, &mount) != 0) {
        stream_fail_errno(stream, "read", path);
        return;
    }
    /* Through /proc/self, a link could make us read our own memory. */
    if (!(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) || mount.f_type == PROC_SUPER_MAGIC) {
        stream_fail(stream, "invalid_request", "cannot read %.512s: it is not a regular file",
                    path);
        return;
    }
    struct download *download = xcalloc(1, sizeof *download);
    *download = (struct download){.fd = fd, .left = S_ISREG(status.st_mode) ? status.st_size : 0};
    fd = -1;
    stream_adopt(stream, &handler, download);
    stream_send_event(stream, path_describe(path, &status));
    download_advance(stream);
}
