/* A program that a caller started, with pipes or on a terminal.
 *
 * It outlives the streams that follow it. Its output goes to those that follow it at the time,
 * at the pace of the slowest, and is dropped when none does. It ends once it has exited and its
 * output has closed, in either order. */
#pragma once

#include "images/guest/channel.h"
#include "images/guest/child.h"

struct command {
    json_t *request;
    struct child *child;
    struct event *outputs[2]; /* NULL once closed. A terminal has only the first */
    int input_fd;             /* -1 if it has none */
    bool exited, timed_out;
    struct child_exit exit;
    int64_t oom_kills;
    struct event *deadline;
    TAILQ_HEAD(, listener) listeners;
    TAILQ_HEAD(, feed) feeds;
    TAILQ_ENTRY(command) link;
};

/* The command with the request's "pid" or "tag". If none, fails the stream and returns NULL. */
struct command *command_for(struct stream *stream, const json_t *request);

/* Fails every "command.input" request still waiting, and closes the input. */
void command_input_close(struct command *command);
