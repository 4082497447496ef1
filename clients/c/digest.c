#include "clients/c/digest.h"

#include <sodium.h>

struct digest digest_of(const char *bytes, size_t size)
{
    struct digest digest;
    unsigned char hash[sizeof digest.text / 2];

    crypto_generichash(hash, sizeof hash, (const unsigned char *)bytes, size, NULL, 0);
    sodium_bin2hex(digest.text, sizeof digest.text, hash, sizeof hash);
    return digest;
}
