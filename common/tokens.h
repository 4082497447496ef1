/* Random and derived identifiers, and hashes, as lower-case hex. Call sodium_init() first. */
#pragma once

#include <stddef.h>

struct token {
    char text[65];
};

/* `digits` is even and at most 64. */
struct token token_random(size_t digits);

/* HMAC-SHA-256 of `subject` under `secret`: always the same, and unguessable without the secret. */
struct token token_derive(const char *secret, const char *subject, size_t digits);

struct token token_sha256(const void *bytes, size_t size);
