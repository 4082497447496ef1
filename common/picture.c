#include "common/picture.h"

#include "common/wire/base.h"

enum { PNG_WIDTH_AT = 16, PNG_HEIGHT_AT = 20, SMALLEST_PICTURE = 24, JPEG_FRAME_HEADER = 9 };

static uint32_t big_endian(const unsigned char *bytes, size_t count)
{
    uint32_t value = 0;

    for (size_t i = 0; i < count; i++)
        value = value << 8 | bytes[i];
    return value;
}

const char *picture_mime(const char *bytes, size_t size)
{
    if (size < SMALLEST_PICTURE)
        return NULL;
    if (memcmp(bytes, "\x89PNG", 4) == 0)
        return "image/png";
    return memcmp(bytes, "\xFF\xD8\xFF", 3) == 0 ? "image/jpeg" : NULL;
}

/* The three others in this range are tables. */
static bool starts_frame(unsigned char marker)
{
    return (marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xC8 && marker != 0xCC;
}

/* Each segment is 0xFF, a marker and a length. A frame's goes on: precision, height, width. */
static uint32_t jpeg_longest_side(const unsigned char *bytes, size_t size)
{
    size_t at = 2;

    while (at + JPEG_FRAME_HEADER <= size && bytes[at] == 0xFF) {
        if (starts_frame(bytes[at + 1]))
            return MAX(big_endian(bytes + at + 5, 2), big_endian(bytes + at + 7, 2));
        at += bytes[at + 1] == 0xFF ? 1 : 2 + big_endian(bytes + at + 2, 2);
    }
    return UINT32_MAX;
}

uint32_t picture_longest_side(const char *bytes, size_t size)
{
    const char *mime = picture_mime(bytes, size);
    const unsigned char *data = (const void *)bytes;

    if (equal(mime, "image/png"))
        return MAX(big_endian(data + PNG_WIDTH_AT, 4), big_endian(data + PNG_HEIGHT_AT, 4));
    return mime ? jpeg_longest_side(data, size) : UINT32_MAX;
}
