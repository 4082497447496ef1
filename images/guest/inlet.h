/* Our end of a program's standard input. Streams feed it one after another, each at the pace at
 * which the program reads, and each gets its reply when the program has been given all of it. */
#pragma once

#include "images/guest/channel.h"

struct inlet {
    int fd; /* -1 if there is none, or it has closed */
    int64_t written;
    TAILQ_HEAD(, feed) feeds;
};

/* Takes `fd`, which may be -1. */
void inlet_open(struct inlet *inlet, int fd);

/* Adopts the stream; the inlet must be open. With "close" in the request, the program then reads
 * end of file. With "offset", bytes that an earlier stream delivered are not written again. */
void inlet_feed(struct inlet *inlet, struct stream *stream, const json_t *request);

/* Fails every stream that still waits. Accepts an inlet that is closed. */
void inlet_close(struct inlet *inlet);
