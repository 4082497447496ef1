/* Server-sent events must not depend on where the reads end. */
#include "clients/c/sse.h"
#include "tests/fuzz/fuzz.h"

static void digest_add(const char *name, const char *data, size_t length, void *arg)
{
    uint64_t *digest = arg;

    *digest = *digest * 31 + strlen(name);
    for (size_t i = 0; i < length; i++)
        *digest = *digest * 31 + (unsigned char)data[i];
}

static uint64_t digest_of(const uint8_t *data, size_t size, size_t step)
{
    uint64_t digest = 0;
    struct sse_parser parser = {.on_event = digest_add, .arg = &digest};

    for (size_t at = 0; at < size; at += step)
        sse_feed(&parser, (const char *)data + at, MIN(step, size - at));
    sse_release(&parser);
    return digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    require(digest_of(data, size, size) == digest_of(data, size, 1 + size % 5));
    return 0;
}
