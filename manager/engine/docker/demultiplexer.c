#include "manager/engine/docker/demultiplexer.h"

#include "common/wire/base.h"

enum { PIECE_STDOUT = 1, PIECE_STDERR = 2 };

struct demultiplexer {
    struct stream_decoder decoder;
    uint8_t header[8];
    size_t header_size;
    uint32_t piece_left;
};

/* False if it completes a header that Docker would not send. */
static bool header_add(struct demultiplexer *state, uint8_t byte)
{
    const uint8_t *header = state->header;

    state->header[state->header_size++] = byte;
    if (state->header_size < sizeof state->header)
        return true;
    state->header_size = 0;
    for (int i = 4; i < 8; i++)
        state->piece_left = state->piece_left << 8 | header[i];
    return (header[0] == PIECE_STDOUT || header[0] == PIECE_STDERR) && !header[1] && !header[2] &&
           !header[3];
}

/* The first piece stays where it is, and later ones move up to it. */
static void output_add(struct evbuffer_iovec *output, uint8_t *bytes, size_t size)
{
    if (output->iov_len == 0)
        output->iov_base = bytes;
    else
        memmove((uint8_t *)output->iov_base + output->iov_len, bytes, size);
    output->iov_len += size;
}

static void errors_add(struct engine_stream *stream, const uint8_t *bytes, size_t size)
{
    size_t length = strlen(stream->errors);

    memcpy(stream->errors + length, bytes, MIN(size, sizeof stream->errors - 1 - length));
}

static bool demultiplex(struct stream_decoder *decoder, struct evbuffer_iovec *read,
                        struct engine_stream *stream)
{
    struct demultiplexer *state = (struct demultiplexer *)decoder;
    uint8_t *bytes = read->iov_base;
    size_t size = read->iov_len;

    read->iov_len = 0;
    for (size_t at = 0; at < size;) {
        if (state->piece_left == 0) {
            if (!header_add(state, bytes[at++]))
                return false;
            continue;
        }
        size_t count = MIN(state->piece_left, size - at);
        if (state->header[0] == PIECE_STDOUT)
            output_add(read, bytes + at, count);
        else
            errors_add(stream, bytes + at, count);
        at += count;
        state->piece_left -= count;
    }
    return true;
}

struct stream_decoder *demultiplexer_new(void)
{
    struct demultiplexer *state = xcalloc(1, sizeof *state);

    state->decoder.decode = demultiplex;
    return &state->decoder;
}
