#include "images/guest/cell_input.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "images/guest/inlet.h"
#include "images/guest/pause.h"
#include "images/guest/processes.h"
#include "images/guest/requests.h"
#include "images/guest/small_file.h"

enum { FIRST_LOOK_MS = 2, LONGEST_INTERVAL_MS = 64 };

struct cell_input {
    const char *cell;
    struct inlet inlet;
    pid_t kernel;
    bool is_wanted;
    struct stream *waiter; /* or NULL */
    struct alarm *next_look;
    int64_t interval_ms;
    LIST_ENTRY(cell_input) link;
};

static LIST_HEAD(, cell_input) inputs;

/* "NUMBER FIRST_ARGUMENT ..." for a thread that is blocked in a system call. */
static bool system_call_read(pid_t thread, char *text, size_t size)
{
    char path[48];

    snprintf(path, sizeof path, "/proc/%d/syscall", thread);
    return small_file_read(path, text, size);
}

static bool thread_is_reading(pid_t thread, const struct stat *pipe)
{
    char text[64], path[64], *rest;
    struct stat source;

    if (!system_call_read(thread, text, sizeof text))
        return false;
    long number = strtol(text, &rest, 10);
    if (rest == text || (number != SYS_read && number != SYS_readv && number != SYS_splice))
        return false;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", thread, (int)strtol(rest, NULL, 16));
    return stat(path, &source) == 0 && source.st_dev == pipe->st_dev &&
           source.st_ino == pipe->st_ino;
}

static bool input_has_reader(const struct cell_input *input)
{
    struct stat pipe;
    char text[64];

    /* Where /proc does not tell, input that comes early is better than none. */
    if (fstat(input->inlet.fd, &pipe) != 0 || !system_call_read(input->kernel, text, sizeof text))
        return true;
    struct pid_set threads = threads_list(NULL);
    bool found = false;

    for (size_t i = 0; i < threads.count && !found; i++)
        found = thread_is_reading(threads.pids[i], &pipe);
    pid_set_clear(&threads);
    return found;
}

static void waiter_answer(struct cell_input *input)
{
    if (input->waiter)
        stream_reply(input->waiter, json_pack("{s:b}", "wanted", input->is_wanted));
}

static void reader_look_for(void *arg)
{
    struct cell_input *input = arg;

    input->is_wanted = input_has_reader(input);
    input->interval_ms = MIN(input->interval_ms * 2, LONGEST_INTERVAL_MS);
    if (input->is_wanted)
        waiter_answer(input);
    else
        alarm_start(input->next_look, input->interval_ms);
}

struct cell_input *cell_input_new(const char *cell)
{
    struct cell_input *input = xcalloc(1, sizeof *input);

    *input = (struct cell_input){.cell = cell, .interval_ms = FIRST_LOOK_MS};
    input->next_look = alarm_new(reader_look_for, input);
    inlet_open(&input->inlet, -1);
    LIST_INSERT_HEAD(&inputs, input, link);
    return input;
}

void cell_input_connect(struct cell_input *input, pid_t kernel)
{
    scoped_free char *path = xasprintf("/proc/%d/fd/0", kernel);
    struct stat status;

    /* The kernel is the user's, and could have put any file there. */
    scoped_fd place = open(path, O_PATH | O_CLOEXEC);
    if (fstat(place, &status) != 0 || !S_ISFIFO(status.st_mode))
        return;
    scoped_free char *same = xasprintf("/proc/self/fd/%d", place);
    input->inlet.fd = open(same, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    input->kernel = kernel;
    alarm_start(input->next_look, input->interval_ms);
}

void cell_input_free(struct cell_input *input)
{
    if (!input)
        return;
    input->is_wanted = false;
    waiter_answer(input);
    inlet_close(&input->inlet);
    alarm_free(input->next_look);
    LIST_REMOVE(input, link);
    free(input);
}

/* If there is none, fails the stream and returns NULL. */
static struct cell_input *input_for(struct stream *stream, const json_t *request)
{
    const char *cell = json_get_text(request, "cell", "");
    struct cell_input *input;

    LIST_FOREACH(input, &inputs, link) {
        if (equal(input->cell, cell))
            return input;
    }
    stream_fail(stream, "not_found",
                "execution \"%.80s\" is not running, or was started without accepts_input", cell);
    return NULL;
}

static void waiter_closed(struct stream *stream)
{
    ((struct cell_input *)stream->owner)->waiter = NULL;
}

void request_cell_await_read(struct stream *stream, json_t *request)
{
    static const struct stream_handler handler = {.closed = waiter_closed};
    struct cell_input *input = input_for(stream, request);

    if (!input)
        return;
    if (input->waiter)
        stream_fail(input->waiter, "conflict", "a newer request now waits for the code to read");
    input->waiter = stream;
    stream_adopt(stream, &handler, input);
    if (input->is_wanted)
        waiter_answer(input);
}

void request_cell_input(struct stream *stream, json_t *request)
{
    struct cell_input *input = input_for(stream, request);

    if (input && input->inlet.fd >= 0)
        inlet_feed(&input->inlet, stream, request);
    else if (input)
        stream_fail(stream, "conflict",
                    "the cell's standard input is not open; send input after the code asks for it, "
                    "and none after closing it");
}
