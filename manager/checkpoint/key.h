/* The storage key, and the keys that each lineage derives from it. Any thread may call these. */
#pragma once

#include <sodium.h>

#include "common/error.h"
#include "common/wire/base.h"

enum {
    KEY_ID_SIZE = 12,
    HASH_SIZE = 16,
    SEAL_NONCE = crypto_aead_xchacha20poly1305_ietf_NPUBBYTES,
    SEAL_OVERHEAD = SEAL_NONCE + crypto_aead_xchacha20poly1305_ietf_ABYTES,
};

struct lineage_keys {
    const char *file; /* the storage key's */
    bool is_missing;  /* then the rest is zero */
    unsigned char id[KEY_ID_SIZE], cipher[32], hash[32];
};

/* `file` must exist. If it is NULL the key is the state folder's own, which need not yet. */
struct storage_key *storage_key_open(const char *state_folder, const char *file, struct error *err);
void storage_key_free(struct storage_key *key);

/* Makes the state folder's own, unless there is a key. */
bool storage_key_make(struct storage_key *key, struct error *err);

struct lineage_keys storage_key_derive(struct storage_key *key, const char *tenant,
                                       const char *lineage);

/* Says that `what` was written with another key, and returns false. */
bool keys_differ(const struct lineage_keys *keys, const char *what, struct error *err);

void keys_hash(const struct lineage_keys *keys, const void *bytes, size_t size,
               unsigned char hash[HASH_SIZE]);

/* Sealed bytes are SEAL_OVERHEAD longer, and open only with the same keys and `binding`. In both,
 * `size` is that of the plain bytes. */
void keys_seal(const struct lineage_keys *keys, const unsigned char binding[HASH_SIZE],
               const void *plain, size_t size, unsigned char *sealed);
bool keys_unseal(const struct lineage_keys *keys, const unsigned char binding[HASH_SIZE],
                 const unsigned char *sealed, size_t size, void *plain);
