/* A program that a caller started, with pipes or on a terminal.
 *
 * It outlives the streams that follow it. Its output goes to those that follow it at the time, at
 * the pace of the slowest, and is dropped when none does, unless it is recorded. It ends once it
 * has exited and all that it wrote is delivered. Jobs that it left behind live on, and it stays for
 * as long as they hold its output: unlisted, but still to be followed or killed by its pid. */
#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "images/guest/child.h"
#include "images/guest/folders.h"
#include "images/guest/gather.h"
#include "images/guest/inlet.h"
#include "images/guest/paths.h"
#include "images/guest/pause.h"
#include "images/guest/recording.h"
#include "images/guest/requests.h"
#include "images/guest/script.h"
#include "images/guest/terms.h"
#include "images/guest/usage.h"

/* Output that trails the exit by a moment, as through `> >(tee log)`, is still the command's. */
enum { LINGER_MS = 500, LISTED_ARGUMENT = 1024 };

enum command_state {
    COMMAND_RUNNING,
    COMMAND_LINGERING, /* it has exited, and its output may yet close */
    COMMAND_DRAINING,  /* a job holds that open, so only what is `unread` is waited for */
    COMMAND_ENDED,
};

struct command {
    json_t *request;
    struct child *child;
    enum command_state state;
    struct event *outputs[2]; /* NULL once closed. A terminal has only the first */
    int unread[2];
    struct recording *recording; /* NULL if it is not recorded, or has ended */
    struct inlet input;
    bool timed_out;
    struct child_exit exit;
    int64_t oom_kills;
    struct alarm *alarm; /* its timeout, and then the end of its lingering */
    TAILQ_HEAD(, listener) listeners;
    TAILQ_ENTRY(command) link;
};

struct listener {
    struct command *command;
    struct stream *stream;
    bool is_behind; /* it has yet to get all of the recording, and the command's output waits */
    size_t replayed[2];
    TAILQ_ENTRY(listener) link;
};

static TAILQ_HEAD(, command) commands = TAILQ_HEAD_INITIALIZER(commands);

static json_t *first_event(const struct command *command, bool is_whole)
{
    return json_pack("{s:i,s:b,s:b}", "pid", command->child->pid, "terminal",
                     json_is_object(json_object_get(command->request, "terminal")), "whole",
                     is_whole);
}

static void command_end(struct command *command)
{
    struct listener *listener, *next;
    struct recording *recording = command->recording;
    bool starved = command->exit.signal == SIGKILL && usage_oom_kills() > command->oom_kills;
    scoped_json *reply =
        json_pack("{s:i,s:i,s:b,s:b}", "exit_code", command->exit.code, "signal",
                  command->exit.signal, "timed_out", command->timed_out, "out_of_memory", starved);

    command->state = COMMAND_ENDED;
    command->recording = NULL;
    if (recording)
        recording_finish(recording, command->child->pid,
                         first_event(command, recording_is_whole(recording)), json_incref(reply));
    TAILQ_FOREACH_REMOVING(listener, next, &command->listeners, link)
        stream_reply(listener->stream, json_incref(reply));
    inlet_close(&command->input);
}

static bool has_listener_behind(const struct command *command)
{
    const struct listener *listener;

    TAILQ_FOREACH(listener, &command->listeners, link) {
        if (listener->is_behind)
            return true;
    }
    return false;
}

static void command_end_if_done(struct command *command)
{
    bool is_closed = !command->outputs[0] && !command->outputs[1];

    if (has_listener_behind(command))
        return;
    if (command->state == COMMAND_DRAINING && !command->unread[0] && !command->unread[1])
        command_end(command);
    if (command->state == COMMAND_RUNNING || !is_closed)
        return;
    command_end(command);
    TAILQ_REMOVE(&commands, command, link);
    alarm_free(command->alarm);
    child_free(command->child);
    json_decref(command->request);
    free(command);
}

static void output_ready(evutil_socket_t fd, short what, void *arg)
{
    static char chunk[64 * 1024];
    struct command *command = arg;
    int index = command->outputs[1] && fd == event_get_fd(command->outputs[1]);
    int64_t room = sizeof chunk;
    struct listener *listener;

    TAILQ_FOREACH(listener, &command->listeners, link)
        room = MIN(room, listener->is_behind ? 0 : listener->stream->credit);
    if (room == 0) {
        event_del(command->outputs[index]); /* until credit comes */
        return;
    }
    ssize_t count = read(fd, chunk, (size_t)room);
    if (count > 0) {
        TAILQ_FOREACH(listener, &command->listeners, link)
            stream_send(listener->stream, index ? FRAME_STDERR : FRAME_DATA, chunk, (size_t)count);
        if (command->recording)
            recording_add(command->recording, index, chunk, (size_t)count);
        command->unread[index] -= MIN(command->unread[index], (int)count);
    } else if (count == 0 || errno != EAGAIN) { /* a terminal ends with EIO */
        watch_close(&command->outputs[index]);
        command->unread[index] = 0;
    }
    command_end_if_done(command);
}

static void outputs_resume(const struct command *command)
{
    for (int index = 0; index < 2; index++) {
        if (command->outputs[index])
            event_add(command->outputs[index], NULL);
    }
}

static void listener_advance(struct stream *stream)
{
    struct listener *listener = stream->owner;
    struct command *command = listener->command;

    outputs_resume(command);
    if (listener->is_behind && recording_replay(command->recording, stream, listener->replayed)) {
        listener->is_behind = false;
        command_end_if_done(command);
    }
}

static void listener_closed(struct stream *stream)
{
    struct listener *listener = stream->owner;
    struct command *command = listener->command;
    bool was_behind = listener->is_behind;

    outputs_resume(command);
    TAILQ_REMOVE(&command->listeners, listener, link);
    free(listener);
    if (command->state == COMMAND_RUNNING && json_get_flag(command->request, "ends_with_stream"))
        child_kill(command->child, NULL);
    if (was_behind)
        command_end_if_done(command);
}

static void listener_add(struct command *command, struct stream *stream, bool is_whole)
{
    static const struct stream_handler handler = {.credit = listener_advance,
                                                  .closed = listener_closed};
    struct listener *listener = xcalloc(1, sizeof *listener);

    *listener = (struct listener){
        .command = command, .stream = stream, .is_behind = command->recording != NULL};
    TAILQ_INSERT_TAIL(&command->listeners, listener, link);
    stream_adopt(stream, &handler, listener);
    stream_send_event(stream, first_event(command, is_whole));
    listener_advance(stream);
}

static void command_exited(const struct child_exit *exit, void *arg)
{
    struct command *command = arg;

    command->state = COMMAND_LINGERING;
    command->exit = *exit;
    alarm_start(command->alarm, LINGER_MS);
    command_end_if_done(command);
}

static void alarm_rang(void *arg)
{
    struct command *command = arg;

    if (command->state == COMMAND_RUNNING) {
        command->timed_out = true;
        child_kill(command->child, NULL);
        return;
    }
    command->state = COMMAND_DRAINING;
    for (int index = 0; index < 2; index++) {
        if (command->outputs[index])
            ioctl(event_get_fd(command->outputs[index]), FIONREAD, &command->unread[index]);
    }
    command_end_if_done(command);
}

static struct winsize terminal_size(const json_t *request)
{
    const json_t *size = json_object_get(request, "terminal");

    return (struct winsize){.ws_col = (unsigned short)json_get_integer(size, "columns", 80),
                            .ws_row = (unsigned short)json_get_integer(size, "rows", 24)};
}

/* Fills `ours` and `theirs` with both ends of standard input, output and error; -1 for none. */
static bool descriptors_open(const json_t *request, int ours[3], int theirs[3])
{
    int ends[2];

    if (json_is_object(json_object_get(request, "terminal"))) {
        struct winsize size = terminal_size(request);
        if (openpty(&ours[0], &theirs[0], NULL, NULL, &size) != 0)
            return false;
        ours[1] = dup(ours[0]);
        theirs[1] = dup(theirs[0]);
        theirs[2] = dup(theirs[0]);
        return ours[1] >= 0 && theirs[1] >= 0 && theirs[2] >= 0;
    }
    bool has_input = json_get_flag(request, "stdin");
    for (int fd = has_input ? 0 : 1; fd < 3; fd++) {
        if (pipe(ends) != 0)
            return false;
        ours[fd] = ends[fd == 0];
        theirs[fd] = ends[fd != 0];
    }
    if (!has_input)
        theirs[0] = open("/dev/null", O_RDONLY);
    return theirs[0] >= 0;
}

static bool command_spawn(struct command *command, const char *folder)
{
    json_t *request = command->request, *arguments = json_object_get(request, "argv");
    scoped_free const char **argv = xcalloc(json_array_size(arguments) + 2, sizeof *argv);
    scoped_json *session_env = lease_environment();
    struct child_spec spec = {.argv = argv,
                              .env = {session_env, json_object_get(request, "env")},
                              .folder = folder,
                              .fds = {-1, -1, -1, -1},
                              .terminal = json_is_object(json_object_get(request, "terminal"))};
    int ours[3] = {-1, -1, -1};

    argv[0] = "";
    for (size_t i = 0; i < json_array_size(arguments); i++)
        argv[i] = json_string_value(json_array_get(arguments, i));
    scoped_fd script = script_move_to_descriptor(argv);
    spec.fds[3] = script;
    if (descriptors_open(request, ours, spec.fds))
        command->child = child_spawn(&spec, command_exited, command);

    int cause = errno;
    for (int fd = 0; fd < 3; fd++) {
        fd_release(&spec.fds[fd]);
        if (!command->child)
            fd_release(&ours[fd]);
        else if (fd > 0 && ours[fd] >= 0)
            command->outputs[fd - 1] = watch_open(ours[fd], output_ready, command);
    }
    inlet_open(&command->input, ours[0]);
    errno = cause;
    return command->child != NULL;
}

void request_command_start(struct stream *stream, json_t *request)
{
    scoped_free char *folder = path_absolute(json_get_text(request, "folder", WORKSPACE));
    int64_t timeout_ms = json_get_integer(request, "timeout_ms", 0);
    struct stat status;

    if (is_paused()) {
        stream_fail(stream, "conflict", "the sandbox is paused; resume it first");
        return;
    }
    folders_mend();
    bool exists = stat(folder, &status) == 0;
    if (!exists || !S_ISDIR(status.st_mode)) {
        stream_fail(stream, "invalid_request", "the folder %.512s %s", folder,
                    exists ? "is a file" : "does not exist");
        return;
    }
    struct command *command = xcalloc(1, sizeof *command);
    *command = (struct command){.request = request, .oom_kills = usage_oom_kills()};
    if (!command_spawn(command, folder)) {
        if (errno == EAGAIN)
            stream_fail(stream, "limit_reached",
                        "the sandbox is at its limit of processes (limits.pids); end some first");
        else
            stream_fail_errno(stream, "start", "the command");
        free(command);
        return;
    }
    json_incref(request);
    TAILQ_INIT(&command->listeners);
    TAILQ_INSERT_TAIL(&commands, command, link);
    command->alarm = alarm_new(alarm_rang, command);
    if (timeout_ms > 0)
        alarm_start(command->alarm, timeout_ms);
    recordings_forget(command->child->pid);
    if (json_get_flag(request, "recorded"))
        command->recording =
            recording_new((size_t)json_get_integer(lease_terms(), "output_limit", 0));
    listener_add(command, stream, true);
}

static void large_request_received(struct stream *stream, json_t *request, const char *bytes,
                                   size_t size)
{
    scoped_json *whole = json_loadb(bytes, size, 0, NULL);

    request_command_start(stream, whole);
}

void request_command_start_large(struct stream *stream, json_t *request)
{
    stream_gather(stream, request, large_request_received);
}

/* The command with the request's "pid" or "tag". If none, fails the stream and returns NULL. */
static struct command *command_for(struct stream *stream, const json_t *request)
{
    int64_t pid = json_get_integer(request, "pid", 0);
    const char *tag = json_get_text(request, "tag", NULL);
    struct command *command, *ended = NULL;

    TAILQ_FOREACH(command, &commands, link) {
        if (command->child->pid != pid && !equal(tag, json_get_text(command->request, "tag", NULL)))
            continue;
        if (command->state != COMMAND_ENDED)
            return command;
        ended = command;
    }
    if (ended)
        return ended;
    if (tag)
        stream_fail(stream, "not_found", "no running command has the tag \"%.80s\"", tag);
    else
        stream_fail(stream, "not_found", "no running command has the pid %lld", (long long)pid);
    return NULL;
}

void request_command_follow(struct stream *stream, json_t *request)
{
    if (recordings_follow(json_get_integer(request, "pid", 0), stream))
        return;
    struct command *command = command_for(stream, request);

    if (command)
        listener_add(command, stream, command->recording && recording_is_whole(command->recording));
}

/* A list must fit one reply, so it shows only the start of a script that is no real argument. */
static json_t *arguments_describe(const json_t *arguments)
{
    json_t *described = json_array(), *argument;
    size_t index;

    json_array_foreach(arguments, index, argument) {
        const char *text = json_string_value(argument);
        if (argument_is_too_long(text)) {
            int shown = LISTED_ARGUMENT - (int)utf8_unfinished_suffix(text, LISTED_ARGUMENT);
            json_array_append_new(described, json_sprintf("%.*s [and %zu more bytes]", shown, text,
                                                          strlen(text) - (size_t)shown));
        } else {
            json_array_append(described, argument);
        }
    }
    return described;
}

void request_command_list(struct stream *stream, json_t *request)
{
    json_t *list = json_array();
    const struct command *command;

    TAILQ_FOREACH(command, &commands, link) {
        if (command->state == COMMAND_ENDED)
            continue;
        json_t *entry = json_copy(command->request);
        json_object_set_new(entry, "pid", json_integer(command->child->pid));
        json_object_set_new(entry, "argv", arguments_describe(json_object_get(entry, "argv")));
        json_array_append_new(list, entry);
    }
    stream_reply(stream, json_pack("{s:o}", "commands", list));
}

void request_command_signal(struct stream *stream, json_t *request)
{
    struct command *command = command_for(stream, request);
    int number = (int)json_get_integer(request, "signal", SIGKILL);

    if (!command)
        return;
    if (number == SIGKILL)
        child_kill(command->child, NULL);
    else
        kill(-command->child->pid, number); /* it leads its own group */
    stream_reply(stream, NULL);
}

void request_command_input(struct stream *stream, json_t *request)
{
    struct command *command = command_for(stream, request);

    if (command && command->input.fd >= 0)
        inlet_feed(&command->input, stream, request);
    else if (command)
        stream_fail(stream, "conflict",
                    "the command's standard input is closed; start it with stdin enabled, which "
                    "is accepts_input in the native API");
}

void request_command_resize(struct stream *stream, json_t *request)
{
    struct command *command = command_for(stream, request);
    struct winsize size = terminal_size(request);

    if (!command)
        return;
    if (ioctl(command->input.fd, TIOCSWINSZ, &size) == 0)
        stream_reply(stream, NULL);
    else
        stream_fail(stream, "invalid_request", "that command has no terminal to resize");
}
