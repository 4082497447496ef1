/* The envelopes of a Connect stream: a byte of flags, a big-endian length, then a message. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

enum {
    ENVELOPE_HEADER_SIZE = 5,
    LARGEST_ENVELOPE = 8 * 1024 * 1024,
    ENVELOPE_MESSAGE = 0,
    ENVELOPE_END_OF_STREAM = 2,
};

struct envelope {
    const char *message; /* it points into the input */
    size_t size;
};

enum envelope_result { ENVELOPE_WHOLE, ENVELOPE_PARTIAL, ENVELOPE_REFUSED };

/* Reads a client's first envelope, which takes ENVELOPE_HEADER_SIZE + `size` bytes. The header
 * alone is enough for a refusal, and sets `size`. */
enum envelope_result envelope_parse(const char *bytes, size_t size, struct envelope *envelope,
                                    struct error *err);

void envelope_write_header(char header[ENVELOPE_HEADER_SIZE], int flags, uint32_t size);
