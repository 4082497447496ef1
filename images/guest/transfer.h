/* A stream that one of the image's Python programs fills or consumes, in a process of its own.
 *
 * This moves the bytes at the pace of the stream's credit, and answers the program on a control
 * socket, one JSON value to a line. A transfer lasts until the program has exited and its output is
 * sent, so it can outlive its stream. */
#pragma once

#include "images/guest/channel.h"

struct transfer_kind {
    const char *module;
    const char *title; /* for messages */
    bool consumes;     /* the stream is its standard input; otherwise its standard output */
    /* Gives a new answer to a question. The program is not trusted. May be NULL. */
    json_t *(*answer)(const char *kind, json_t *question, void *arg);
    /* It has succeeded, and this replies. `reply` is the program's; or NULL. */
    void (*done)(struct stream *stream, json_t *reply, void *arg);
    /* The stream has closed, for whatever reason. May be NULL. */
    void (*closed)(void *arg);
    /* The program has gone too. May be NULL. */
    void (*ended)(void *arg);
};

/* Adopts the stream; or fails it, and returns false. `closed` and `ended` run in either case.
 * There are up to three `arguments`, ended by NULL. `other` is borrowed, and becomes whichever of
 * standard input and output is not the stream; or is -1. */
bool transfer_start(struct stream *stream, const struct transfer_kind *kind,
                    const char *const *arguments, int other, void *arg);
