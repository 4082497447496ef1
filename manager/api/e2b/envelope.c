#include "manager/api/e2b/envelope.h"

#include <arpa/inet.h>
#include <string.h>

enum envelope_result envelope_parse(const char *bytes, size_t size, struct envelope *envelope,
                                    struct error *err)
{
    uint32_t length;

    *envelope = (struct envelope){0};
    if (size < ENVELOPE_HEADER_SIZE)
        return ENVELOPE_PARTIAL;
    memcpy(&length, bytes + 1, sizeof length);
    length = ntohl(length);
    if (bytes[0] != ENVELOPE_MESSAGE) {
        error_set(err, ERR_INVALID, "a message must be plain JSON; send it with no compression");
        return ENVELOPE_REFUSED;
    }
    if (length > LARGEST_ENVELOPE) {
        error_set(err, ERR_TOO_LARGE, "a message may have at most %d MiB; send it in pieces",
                  LARGEST_ENVELOPE >> 20);
        return ENVELOPE_REFUSED;
    }
    *envelope = (struct envelope){.message = bytes + ENVELOPE_HEADER_SIZE, .size = length};
    return size - ENVELOPE_HEADER_SIZE >= length ? ENVELOPE_WHOLE : ENVELOPE_PARTIAL;
}

void envelope_write_header(char header[ENVELOPE_HEADER_SIZE], int flags, uint32_t size)
{
    size = htonl(size);
    header[0] = (char)flags;
    memcpy(header + 1, &size, sizeof size);
}
