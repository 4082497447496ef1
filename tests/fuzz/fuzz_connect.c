/* Connect envelopes: a whole one lies inside the input, is what we would write, and is partial
 * with a byte less. */
#include <stdlib.h>
#include <string.h>

#include "manager/api/e2b/envelope.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data;
    struct envelope envelope, shorter;
    struct error err;

    while (envelope_parse(bytes, size, &envelope, &err) == ENVELOPE_WHOLE) {
        size_t taken = ENVELOPE_HEADER_SIZE + envelope.size;
        char header[ENVELOPE_HEADER_SIZE];

        envelope_write_header(header, ENVELOPE_MESSAGE, (uint32_t)envelope.size);
        if (taken > size || envelope.message != bytes + ENVELOPE_HEADER_SIZE ||
            memcmp(header, bytes, sizeof header) != 0 ||
            envelope_parse(bytes, taken - 1, &shorter, &err) != ENVELOPE_PARTIAL)
            abort();
        bytes += taken;
        size -= taken;
    }
    return 0;
}
