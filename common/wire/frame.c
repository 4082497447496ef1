#include "common/wire/frame.h"

enum { MAGIC = 0xA7 };

uint32_t wire_get_u32(const uint8_t bytes[4])
{
    return bytes[0] | (uint32_t)bytes[1] << 8 | (uint32_t)bytes[2] << 16 | (uint32_t)bytes[3] << 24;
}

void wire_put_u32(uint8_t bytes[4], uint32_t value)
{
    for (int i = 0; i < 4; i++)
        bytes[i] = (uint8_t)(value >> 8 * i);
}

void frame_write_header(uint8_t header[WIRE_HEADER_SIZE], enum frame_type type, uint32_t stream,
                        uint32_t length)
{
    header[0] = MAGIC;
    header[1] = (uint8_t)type;
    wire_put_u32(header + 2, stream);
    wire_put_u32(header + 6, length);
}

enum frame_status frame_parse(const uint8_t *input, size_t size, struct frame *frame,
                              size_t *consumed)
{
    size_t padding = 0;

    while (padding < size && input[padding] == 0)
        padding++;
    *consumed = padding;
    if (size - padding < WIRE_HEADER_SIZE)
        return FRAME_NEEDS_MORE;

    const uint8_t *header = input + padding;
    uint32_t length = wire_get_u32(header + 6);
    if (header[0] != MAGIC || length > WIRE_MAX_PAYLOAD) {
        *consumed += 1;
        return FRAME_MALFORMED;
    }
    size_t total = WIRE_HEADER_SIZE + (size_t)length + 1;
    if (size - padding < total)
        return FRAME_NEEDS_MORE;

    /* A torn frame is skipped whole: its payload is a user's data, and may look like frames. */
    *consumed += total;
    if (header[total - 1] != WIRE_END_MARK)
        return FRAME_MALFORMED;
    *frame = (struct frame){.type = header[1],
                            .stream = wire_get_u32(header + 2),
                            .length = length,
                            .payload = header + WIRE_HEADER_SIZE};
    return FRAME_COMPLETE;
}
