/* The frames of the channel between the daemon and a guest. docs/channel.md has the protocol.
 *
 *   magic (1) | type (1) | stream (4, little-endian) | length (4) | payload | end mark (1)
 *
 * Zero bytes between frames mean nothing. A daemon that attaches again first sends a whole
 * frame's worth of them, so a frame torn by its predecessor ends in zero and is dropped. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    WIRE_VERSION = 1,
    WIRE_OLDEST_VERSION = 1, /* the oldest guest that this daemon serves */
    WIRE_HEADER_SIZE = 10,
    WIRE_MAX_PAYLOAD = 256 * 1024,
    WIRE_MAX_FRAME = WIRE_HEADER_SIZE + WIRE_MAX_PAYLOAD + 1,
    WIRE_WINDOW = 1024 * 1024,      /* the credit that each end of a new stream has */
    WIRE_TUNNEL_WINDOW = 64 * 1024, /* the same for a tunnel, of which there are many */
    WIRE_NONCE_SIZE = 16,
    WIRE_END_MARK = 0x5A,
    WIRE_EXIT_DISK_FULL = 3, /* the guest's status, if its workspace would not stop growing */
};

/* The numbers are the protocol: add to them and never change one. */
enum frame_type {
    FRAME_HELLO = 1,      /* both ways: a nonce, and its echo */
    FRAME_OPEN = 2,       /* to the guest: a JSON request, which opens the stream */
    FRAME_DATA = 3,       /* both ways: bytes, or standard output; spends credit */
    FRAME_STDERR = 4,     /* to the daemon; spends credit */
    FRAME_EVENT = 5,      /* to the daemon: a JSON object, or its last part; spends credit */
    FRAME_EVENT_PART = 6, /* to the daemon: an earlier part of one; spends credit */
    FRAME_CREDIT = 7,     /* both ways: a 4-byte count of bytes consumed */
    FRAME_END = 8,        /* to the guest: no more data */
    FRAME_CANCEL = 9,     /* to the guest: forget the stream */
    FRAME_REPLY = 10,     /* to the daemon: the JSON outcome, which closes the stream */
};

struct frame {
    enum frame_type type;
    uint32_t stream;
    uint32_t length;
    const uint8_t *payload; /* points into the parsed input */
};

enum frame_status {
    FRAME_COMPLETE,
    FRAME_NEEDS_MORE,
    FRAME_MALFORMED,
};

/* Looks for one frame at the start of `input`. Whatever the status, the caller drops `*consumed`
 * bytes; that is at least one if the frame is complete or malformed. */
enum frame_status frame_parse(const uint8_t *input, size_t size, struct frame *frame,
                              size_t *consumed);

void frame_write_header(uint8_t header[WIRE_HEADER_SIZE], enum frame_type type, uint32_t stream,
                        uint32_t length);

uint32_t wire_get_u32(const uint8_t bytes[4]);
void wire_put_u32(uint8_t bytes[4], uint32_t value);
