#include "manager/engine/stream.h"

#include <errno.h>

#include "common/wire/base.h"

enum { PIECE_STDOUT = 1, PIECE_STDERR = 2 };

struct engine_stream *engine_stream_new(int fd, bool multiplexed)
{
    struct engine_stream *stream = xcalloc(1, sizeof *stream);

    *stream = (struct engine_stream){.fd = fd, .multiplexed = multiplexed};
    return stream;
}

void engine_stream_free(struct engine_stream *stream)
{
    if (stream)
        close(stream->fd);
    free(stream);
}

ssize_t engine_stream_unwrap(struct engine_stream *stream, uint8_t *buffer, size_t size)
{
    const uint8_t *header = stream->header;
    size_t kept = 0;

    for (size_t at = 0; at < size;) {
        if (stream->piece_left == 0) {
            stream->header[stream->header_size++] = buffer[at++];
            if (stream->header_size < sizeof stream->header)
                continue;
            if ((header[0] != PIECE_STDOUT && header[0] != PIECE_STDERR) || header[1] ||
                header[2] || header[3])
                return -1;
            stream->header_size = 0;
            for (int i = 4; i < 8; i++)
                stream->piece_left = stream->piece_left << 8 | header[i];
            continue;
        }
        size_t count = MIN(stream->piece_left, size - at), length = strlen(stream->errors);
        if (header[0] == PIECE_STDOUT) {
            memmove(buffer + kept, buffer + at, count);
            kept += count;
        } else {
            memcpy(stream->errors + length, buffer + at,
                   MIN(count, sizeof stream->errors - 1 - length));
        }
        at += count;
        stream->piece_left -= count;
    }
    return (ssize_t)kept;
}

ssize_t engine_stream_read(struct engine_stream *stream, uint8_t *buffer, size_t size)
{
    ssize_t count = read(stream->fd, buffer, size);

    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    return stream->multiplexed ? engine_stream_unwrap(stream, buffer, (size_t)count) : count;
}
