/* "file.read": an event that describes the file, then its contents as credit allows. For a
 * folder, the event is all. */
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "images/guest/entry.h"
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

enum { LARGEST_PROC_FILE = 4 * 1024 * 1024 };

/* Each read of such a file gives at most a page or so. False if it has no end in sight. */
static bool contents_copy(int from, int to, off_t *size)
{
    static char chunk[64 * 1024];

    for (*size = 0; *size <= LARGEST_PROC_FILE;) {
        ssize_t count = read(from, chunk, sizeof chunk);
        if (count <= 0 || pwrite(to, chunk, (size_t)count, *size) != count)
            return count == 0;
        *size += count;
    }
    return false;
}

/* A file in /proc has no size until it is read, so this swaps `*fd` for a copy. It refuses a
 * process's own files: through /proc/self, a link could make us read our own memory. */
static bool proc_file_copy(int *fd, struct stat *status)
{
    char real[PATH_MAX] = "";
    scoped_free char *link = xasprintf("/proc/self/fd/%d", *fd);

    if (readlink(link, real, sizeof real - 1) < 0 || !starts_with(real, "/proc/") ||
        isdigit((unsigned char)real[strlen("/proc/")]))
        return false;
    scoped_fd original = *fd;
    *fd = memfd_create("copy", MFD_CLOEXEC);
    return *fd >= 0 && contents_copy(original, *fd, &status->st_size);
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
    if (!(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) ||
        (mount.f_type == PROC_SUPER_MAGIC && !proc_file_copy(&fd, &status))) {
        stream_fail(stream, "invalid_request",
                    "cannot read %.512s: it is not a regular file; use `cat`", path);
        return;
    }
    struct download *download = xcalloc(1, sizeof *download);
    *download = (struct download){.fd = fd, .left = S_ISREG(status.st_mode) ? status.st_size : 0};
    fd = -1;
    stream_adopt(stream, &handler, download);
    stream_send_event(stream, entry_describe(path, &status));
    download_advance(stream);
}
