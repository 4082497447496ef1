#include "images/guest/transfer.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "images/guest/child.h"
#include "images/guest/pause.h"
#include "images/guest/usage.h"
#include "images/guest/user_socket.h"

enum { LONGEST_LINE = 4 * 1024 * 1024, MOST_ARGUMENTS = 3 };

struct transfer {
    const struct transfer_kind *kind;
    void *arg;
    struct stream *stream; /* NULL once it has closed */
    struct child *program; /* NULL once it has exited */
    struct event *pipe;    /* its output or its input; NULL once closed */
    struct evbuffer *unsent;
    bool input_ended;
    struct event *control, *answering; /* NULL once closed */
    struct evbuffer *questions, *answers;
    json_t *verdict; /* its last message; or NULL */
};

static void transfer_reply(struct transfer *transfer)
{
    const char *kind = json_get_text(transfer->verdict, "kind", NULL);
    struct stream *stream = transfer->stream;

    if (equal(kind, "refused"))
        stream_fail(stream, json_get_text(transfer->verdict, "code", ""), "%s",
                    json_get_text(transfer->verdict, "message", ""));
    else if (equal(kind, "done"))
        transfer->kind->done(stream, json_object_get(transfer->verdict, "reply"), transfer->arg);
    else
        stream_fail(stream, "conflict",
                    "the sandbox's %s was ended before it finished, by the memory limit or by "
                    "code in the sandbox; try again",
                    transfer->kind->title);
}

static void control_close(struct transfer *transfer)
{
    if (transfer->answering)
        event_free(transfer->answering);
    transfer->answering = NULL;
    user_socket_watch_close(&transfer->control);
}

/* Its stream has closed. */
static void transfer_free(struct transfer *transfer)
{
    if (transfer->kind->ended)
        transfer->kind->ended(transfer->arg);
    evbuffer_free(transfer->unsent);
    evbuffer_free(transfer->questions);
    evbuffer_free(transfer->answers);
    json_decref(transfer->verdict);
    free(transfer);
}

static void transfer_end_if_done(struct transfer *transfer)
{
    bool has_output = !transfer->kind->consumes && transfer->pipe;

    if (transfer->program || has_output)
        return;
    if (transfer->stream)
        transfer_reply(transfer); /* which frees it, as the stream closes */
    else
        transfer_free(transfer);
}

/* A consumer is not ended: it finds its input and its control socket closed, and clears up. */
static void transfer_stream_closed(struct stream *stream)
{
    struct transfer *transfer = stream->owner;

    transfer->stream = NULL;
    control_close(transfer);
    watch_close(&transfer->pipe);
    if (transfer->kind->closed)
        transfer->kind->closed(transfer->arg);
    if (!transfer->program)
        transfer_free(transfer);
    else if (!transfer->kind->consumes)
        kill(transfer->program->pid, SIGTERM);
}

static void answers_flush(evutil_socket_t fd, short what, void *arg)
{
    struct transfer *transfer = arg;

    if (evbuffer_write(transfer->answers, fd) < 0 && errno != EAGAIN)
        evbuffer_drain(transfer->answers, SIZE_MAX);
    if (evbuffer_get_length(transfer->answers) > 0)
        event_add(transfer->answering, NULL);
}

static json_t *answer_for(const struct transfer *transfer, const char *kind, json_t *question)
{
    if (equal(kind, "room"))
        return json_integer(usage_room_for_files());
    return transfer->kind->answer ? transfer->kind->answer(kind, question, transfer->arg) : NULL;
}

/* The program waits for each answer, so one that asks again before it has read it is broken. */
static void line_received(struct transfer *transfer, const char *line)
{
    scoped_json *message = json_loads(line, 0, NULL);
    const char *kind = json_get_text(message, "kind", "done");

    if (equal(kind, "done") || equal(kind, "refused") || evbuffer_get_length(transfer->answers)) {
        transfer->verdict = json_incref(message);
        control_close(transfer);
        return;
    }
    scoped_json *answer = answer_for(transfer, kind, message);
    scoped_free char *text = json_dumps(answer, JSON_COMPACT | JSON_ENCODE_ANY);

    evbuffer_add_printf(transfer->answers, "%s\n", text ? text : "null");
    answers_flush(event_get_fd(transfer->control), EV_WRITE, transfer);
}

/* False once there is nothing more to read for now. */
static bool control_read(struct transfer *transfer)
{
    static char chunk[64 * 1024];
    ssize_t size = user_socket_read(event_get_fd(transfer->control), chunk, sizeof chunk);

    if (size < 0 && errno == EAGAIN)
        return false;
    evbuffer_add(transfer->questions, chunk, (size_t)MAX(size, 0));
    scoped_free char *line = evbuffer_readln(transfer->questions, NULL, EVBUFFER_EOL_LF);

    if (line)
        line_received(transfer, line);
    else if (size <= 0 || evbuffer_get_length(transfer->questions) > LONGEST_LINE)
        control_close(transfer);
    return !line && transfer->control;
}

static void control_ready(evutil_socket_t fd, short what, void *arg)
{
    control_read(arg);
}

static void program_exited(const struct child_exit *exit, void *arg)
{
    struct transfer *transfer = arg;

    while (transfer->control && control_read(transfer))
        continue;
    child_free(transfer->program);
    transfer->program = NULL;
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
static bool program_spawn(struct transfer *transfer, const char *const *arguments, int other)
{
    bool consumes = transfer->kind->consumes;
    /* -I, so that nothing which the user has installed or set can break it. */
    const char *argv[4 + MOST_ARGUMENTS + 1] = {"/opt/paddock/venv/bin/python", "-I", "-m",
                                                transfer->kind->module};
    int data[2], control[2];

    for (size_t i = 0; i < MOST_ARGUMENTS && arguments[i]; i++)
        argv[4 + i] = arguments[i];
    scoped_fd nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (pipe2(data, O_CLOEXEC) != 0)
        return false;
    scoped_fd their_data = data[consumes ? 0 : 1];
    if (consumes) {
        fcntl(data[1], F_SETPIPE_SZ, WIRE_MAX_PAYLOAD); /* a frame then costs one wake-up */
        evutil_make_socket_nonblocking(data[1]);
        transfer->pipe = event_new(loop, data[1], EV_WRITE, input_flush, transfer);
    } else {
        transfer->pipe = watch_open(data[0], output_ready, transfer);
    }
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) != 0)
        return false;
    scoped_fd their_control = control[1];
    transfer->control = watch_open(control[0], control_ready, transfer);
    transfer->answering = event_new(loop, control[0], EV_WRITE, answers_flush, transfer);

    struct child_spec spec = {.argv = argv, .folder = "/", .fds = {0, 0, nothing, their_control}};
    spec.fds[consumes ? STDIN_FILENO : STDOUT_FILENO] = their_data;
    spec.fds[consumes ? STDOUT_FILENO : STDIN_FILENO] = other < 0 ? nothing : other;
    transfer->program = child_spawn(&spec, program_exited, transfer);
    return transfer->program != NULL;
}

bool transfer_start(struct stream *stream, const struct transfer_kind *kind,
                    const char *const *arguments, int other, void *arg)
{
    static const struct stream_handler reading = {.credit = output_resume,
                                                  .closed = transfer_stream_closed};
    static const struct stream_handler writing = {
        .data = input_received, .end = input_ended, .closed = transfer_stream_closed};
    struct transfer *transfer = xcalloc(1, sizeof *transfer);

    *transfer = (struct transfer){.kind = kind,
                                  .arg = arg,
                                  .stream = stream,
                                  .unsent = evbuffer_new(),
                                  .questions = evbuffer_new(),
                                  .answers = evbuffer_new()};
    stream_adopt(stream, kind->consumes ? &writing : &reading, transfer);
    if (is_paused())
        stream_fail(stream, "conflict", "the sandbox is paused; resume it first");
    else if (usage_room_in_memory() == 0)
        stream_fail(stream, "limit_reached",
                    "the sandbox has too little free memory to run its %s (limits.memory); "
                    "delete variables or files",
                    kind->title);
    else if (program_spawn(transfer, arguments, other))
        return true;
    else if (errno == EAGAIN)
        stream_fail(stream, "limit_reached",
                    "the sandbox is at its limit of processes (limits.pids); end some first");
    else
        stream_fail_errno(stream, "start the", kind->title);
    return false;
}
