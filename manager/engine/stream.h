/* A container's standard input and output as one plain, non-blocking byte stream. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct engine_stream {
    int fd;           /* write to it directly; read through engine_stream_read() */
    bool multiplexed; /* Docker puts an 8-byte header before each piece of output */
    uint8_t header[8];
    size_t header_size;
    uint32_t piece_left;
    char errors[256]; /* the start of the container's standard error, to explain a failed start */
};

/* Takes `fd`. */
struct engine_stream *engine_stream_new(int fd, bool multiplexed);
void engine_stream_free(struct engine_stream *stream); /* accepts NULL */

/* How many bytes of standard output are now in `buffer`, which may be none; or -1 once the stream
 * has ended or lost its place. */
ssize_t engine_stream_read(struct engine_stream *stream, uint8_t *buffer, size_t size);

/* The part of that which needs no descriptor: strips the headers from `buffer`, in place. */
ssize_t engine_stream_unwrap(struct engine_stream *stream, uint8_t *buffer, size_t size);
