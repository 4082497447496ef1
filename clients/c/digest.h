#pragma once

#include <stddef.h>

/* A BLAKE2b hash in hexadecimal. */
struct digest {
    char text[65];
};

struct digest digest_of(const char *bytes, size_t size);
