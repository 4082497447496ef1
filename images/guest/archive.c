/* "archive.read" and "archive.write": a folder as a tar stream.
 *
 * The archiver, images/archive, does the work in a process of its own. This file moves its bytes at
 * the pace of the stream's credit, and answers it on a control socket. A transfer lasts until the
 * archiver has exited and its output is sent, so it can outlive its stream. */
#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>

#include "images/guest/child.h"
#include "images/guest/entry.h"
#include "images/guest/paths.h"
#include "images/guest/pause.h"
#include "images/guest/requests.h"
#include "images/guest/usage.h"
#include "images/guest/user_socket.h"

struct transfer {
    struct stream *stream; /* NULL once it has closed */
    char *path;
    char *stage;            /* where a write is unpacked; NULL for a read */
    struct child *archiver; /* NULL once it has exited */
    struct event *pipe;     /* its output for a read, its input for a write; NULL once closed */
    struct event *control;  /* NULL once closed */
    struct evbuffer *unsent;
    bool input_ended;
    json_t *verdict; /* its last message; or NULL */
};

static void transfer_reply(struct transfer *transfer)
{
    const char *kind = json_get_text(transfer->verdict, "kind", NULL);
    struct stream *stream = transfer->stream;
    struct stat status;

    if (equal(kind, "refused"))
        stream_fail(stream, json_get_text(transfer->verdict, "code", ""), "%s",
                    json_get_text(transfer->verdict, "message", ""));
    else if (!equal(kind, "done"))
        stream_fail(stream, "conflict",
                    "the sandbox's archiver was ended before it finished, by the memory limit or "
                    "by code in the sandbox; try again");
    else if (!transfer->stage)
        stream_reply(stream, NULL);
    else if (stat(transfer->path, &status) == 0)
        stream_reply(stream, entry_describe(transfer->path, &status));
    else
        stream_fail_errno(stream, "find", transfer->path);
}

static void transfer_free(struct transfer *transfer)
{
    if (transfer->stage)
        path_remove_tree(transfer->stage); /* it is still there only if the archiver was killed */
    user_socket_watch_close(&transfer->control);
    watch_close(&transfer->pipe);
    evbuffer_free(transfer->unsent);
    json_decref(transfer->verdict);
    free(transfer->stage);
    free(transfer->path);
    free(transfer);
}

static void transfer_end_if_done(struct transfer *transfer)
{
    bool has_output = !transfer->stage && transfer->pipe;

    if (transfer->archiver || has_output)
        return;
    if (transfer->stream)
        transfer_reply(transfer); /* which frees it, as the stream closes */
    else
        transfer_free(transfer);
}

/* An unpacking archiver is not killed: it finds its control socket closed, and clears its stage. */
static void transfer_stream_closed(struct stream *stream)
{
    struct transfer *transfer = stream->owner;

    transfer->stream = NULL;
    user_socket_watch_close(&transfer->control);
    watch_close(&transfer->pipe);
    if (!transfer->archiver)
        transfer_free(transfer);
    else if (!transfer->stage)
        child_kill(transfer->archiver, NULL);
}

static void control_ready(evutil_socket_t fd, short what, void *arg)
{
    struct transfer *transfer = arg;
    char packet[8192];
    ssize_t size = user_socket_read(fd, packet, sizeof packet);

    if (size < 0 && errno == EAGAIN)
        return;
    scoped_json *message = json_loadb(packet, (size_t)MAX(size, 0), 0, NULL);
    if (equal(json_get_text(message, "kind", NULL), "room")) {
        dprintf(fd, "%" PRId64, usage_room_for_files());
        return;
    }
    transfer->verdict = json_incref(message);
    user_socket_watch_close(&transfer->control);
}

static void archiver_exited(const struct child_exit *exit, void *arg)
{
    struct transfer *transfer = arg;

    if (transfer->control)
        control_ready(event_get_fd(transfer->control), EV_READ, transfer);
    child_free(transfer->archiver);
    transfer->archiver = NULL;
    transfer_end_if_done(transfer);
}

static void output_ready(evutil_socket_t fd, short what, void *arg)
{
    static char chunk[64 * 1024];
    struct transfer *transfer = arg;
    int64_t room = MIN(transfer->stream->credit, (int64_t)sizeof chunk);

    if (room <= 0) {
        event_del(transfer->pipe); /* until credit comes */
        return;
    }
    ssize_t count = read(fd, chunk, (size_t)room);
    if (count > 0) {
        stream_send(transfer->stream, FRAME_DATA, chunk, (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        watch_close(&transfer->pipe);
        transfer_end_if_done(transfer);
    }
}

static void output_resume(struct stream *stream)
{
    const struct transfer *transfer = stream->owner;

    if (transfer->pipe)
        event_add(transfer->pipe, NULL);
}

static void input_flush(evutil_socket_t fd, short what, void *arg)
{
    struct transfer *transfer = arg;
    bool has_unsent = evbuffer_get_length(transfer->unsent) > 0;
    int count = has_unsent ? evbuffer_write(transfer->unsent, fd) : 0;

    if (count < 0 && errno != EAGAIN) { /* it has stopped reading, and its verdict says why */
        watch_close(&transfer->pipe);
        return;
    }
    stream_grant(transfer->stream, (size_t)MAX(count, 0));
    if (evbuffer_get_length(transfer->unsent) > 0)
        event_add(transfer->pipe, NULL);
    else if (transfer->input_ended)
        watch_close(&transfer->pipe);
}

static void input_received(struct stream *stream, const uint8_t *bytes, size_t size)
{
    struct transfer *transfer = stream->owner;

    if (!transfer->pipe)
        return;
    evbuffer_add(transfer->unsent, bytes, size);
    event_add(transfer->pipe, NULL);
}

static void input_ended(struct stream *stream)
{
    struct transfer *transfer = stream->owner;

    transfer->input_ended = true;
    if (transfer->pipe)
        event_add(transfer->pipe, NULL);
}

/* False, with errno set, on failure. */
static bool archiver_spawn(struct transfer *transfer, const char *folder)
{
    bool unpacks = transfer->stage != NULL;
    /* -I, so that nothing which the user has installed or set can break it. */
    const char *argv[] = {"/opt/paddock/venv/bin/python",
                          "-I",
                          "-m",
                          "paddock_archive",
                          unpacks ? "unpack" : "pack",
                          folder,
                          transfer->stage,
                          NULL};
    int data[2], control[2];

    scoped_fd nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (pipe2(data, O_CLOEXEC) != 0)
        return false;
    scoped_fd their_data = data[unpacks ? 0 : 1];
    if (unpacks) {
        evutil_make_socket_nonblocking(data[1]);
        transfer->pipe = event_new(loop, data[1], EV_WRITE, input_flush, transfer);
    } else {
        transfer->pipe = watch_open(data[0], output_ready, transfer);
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) != 0)
        return false;
    scoped_fd their_control = control[1];
    transfer->control = watch_open(control[0], control_ready, transfer);

    struct child_spec spec = {.argv = argv,
                              .folder = "/",
                              .fds = {unpacks ? their_data : nothing,
                                      unpacks ? nothing : their_data, nothing, their_control}};
    transfer->archiver = child_spawn(&spec, archiver_exited, transfer);
    return transfer->archiver != NULL;
}

/* `stage` is NULL for a read. False if it failed the stream. */
static bool transfer_start(struct stream *stream, const char *path, const char *stage)
{
    static const struct stream_handler reading = {.credit = output_resume,
                                                  .closed = transfer_stream_closed};
    static const struct stream_handler writing = {
        .data = input_received, .end = input_ended, .closed = transfer_stream_closed};
    scoped_free char *folder = path_resolve(path);
    struct transfer *transfer = xcalloc(1, sizeof *transfer);

    *transfer = (struct transfer){.stream = stream,
                                  .path = xstrdup(path),
                                  .stage = stage ? xstrdup(stage) : NULL,
                                  .unsent = evbuffer_new()};
    stream_adopt(stream, stage ? &writing : &reading, transfer);
    if (is_paused())
        stream_fail(stream, "conflict", "the sandbox is paused; resume it first");
    else if (usage_room_for_files() == 0)
        stream_fail(stream, "limit_reached",
                    "the sandbox has too little free memory to run its archiver (limits.memory); "
                    "delete variables or files");
    else if (archiver_spawn(transfer, folder))
        return true;
    else if (errno == EAGAIN)
        stream_fail(stream, "limit_reached",
                    "the sandbox is at its limit of processes (limits.pids); end some first");
    else
        stream_fail_errno(stream, "start", "the archiver");
    return false;
}

void request_archive_read(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;

    if (!path)
        return;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0)
        stream_fail_errno(stream, "read", path);
    else if (!S_ISDIR(status.st_mode))
        stream_fail(stream, "invalid_request",
                    "cannot archive %.512s: it is not a folder; download it as a file", path);
    else if (transfer_start(stream, path, NULL))
        stream_send_event(stream, entry_describe(path, &status));
}

void request_archive_write(struct stream *stream, json_t *request)
{
    scoped_free char *path = path_for(stream, request, "path", true);
    struct stat status;

    if (!path)
        return;
    scoped_free char *folder = path_resolve(path);
    bool exists = lstat(folder, &status) == 0;
    /* On the folder's own mount, so that moving into place is only renaming. */
    scoped_free char *anchor = exists ? xstrdup(folder) : path_existing_parent(folder);
    scoped_free char *stage = xasprintf("%s/" UPLOAD_PREFIX "XXXXXX", anchor);

    if (exists && !S_ISDIR(status.st_mode))
        stream_fail(stream, "invalid_request",
                    "cannot unpack into %.512s: it is not a folder; remove it, or name another",
                    path);
    else if (!mkdtemp(stage))
        stream_fail_errno(stream, "unpack into", path);
    else
        transfer_start(stream, path, stage);
}
