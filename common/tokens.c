#include "common/tokens.h"

#include <sodium.h>
#include <string.h>

static struct token token_from(const unsigned char *bytes, size_t digits)
{
    struct token token;

    sodium_bin2hex(token.text, sizeof token.text, bytes, digits / 2);
    return token;
}

struct token token_random(size_t digits)
{
    unsigned char bytes[32];

    randombytes_buf(bytes, sizeof bytes);
    return token_from(bytes, digits);
}

struct token token_derive(const char *secret, const char *subject, size_t digits)
{
    unsigned char bytes[crypto_auth_hmacsha256_BYTES];
    crypto_auth_hmacsha256_state state;

    crypto_auth_hmacsha256_init(&state, (const unsigned char *)secret, strlen(secret));
    crypto_auth_hmacsha256_update(&state, (const unsigned char *)subject, strlen(subject));
    crypto_auth_hmacsha256_final(&state, bytes);
    return token_from(bytes, digits);
}

struct token token_sha256(const void *bytes, size_t size)
{
    unsigned char hash[crypto_hash_sha256_BYTES];

    crypto_hash_sha256(hash, bytes, size);
    return token_from(hash, 2 * sizeof hash);
}
