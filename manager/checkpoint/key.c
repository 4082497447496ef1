#include "manager/checkpoint/key.h"

#include <ctype.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>

#include "common/log.h"
#include "common/paths.h"
#include "common/tokens.h"
#include "manager/checkpoint/disk.h"

enum { SHORTEST_KEY = 32, LONGEST_KEY = 4096 };

struct storage_key {
    char *state_folder, *file, *draft;
    pthread_mutex_t mutex; /* guards the rest */
    bool is_present;
    unsigned char secret[32];
};

static bool key_read(struct storage_key *key, struct error *err)
{
    size_t size;
    scoped_free char *text = path_read(key->file, LONGEST_KEY, &size, err);

    if (!text)
        return false;
    while (size && isspace((unsigned char)text[size - 1]))
        size--;
    key->is_present = size >= SHORTEST_KEY;
    crypto_generichash(key->secret, sizeof key->secret, (unsigned char *)text, size, NULL, 0);
    sodium_memzero(text, size);
    return key->is_present ||
           error_set(err, ERR_INVALID, "%s has fewer than %d bytes", key->file, SHORTEST_KEY);
}

struct storage_key *storage_key_open(const char *state_folder, const char *file, struct error *err)
{
    struct storage_key *key = xcalloc(1, sizeof *key);
    struct error cause;

    *key = (struct storage_key){.state_folder = xstrdup(state_folder),
                                .file = file ? xstrdup(file)
                                             : xasprintf("%s/storage.key", state_folder),
                                .draft = xasprintf("%s/storage.key.draft", state_folder),
                                .mutex = PTHREAD_MUTEX_INITIALIZER};
    unlink(key->draft);
    if (key_read(key, &cause) || (!file && cause.kind == ERR_NOT_FOUND))
        return key;
    error_set(err, ERR_INVALID,
              "the storage key: %s; restore it or, if nothing is stored yet, make one with "
              "`openssl rand -hex 32`",
              cause.text);
    storage_key_free(key);
    return NULL;
}

void storage_key_free(struct storage_key *key)
{
    sodium_memzero(key->secret, sizeof key->secret);
    free(key->state_folder);
    free(key->file);
    free(key->draft);
    free(key);
}

/* It never replaces a file, which may be a key that was restored since the start. */
static bool key_write(const struct storage_key *key, struct error *err)
{
    if (access(key->file, F_OK) == 0)
        return true;
    scoped_free char *line = xasprintf("%s\n", token_random(64).text);
    scoped_fd fd = open(key->draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || !disk_write(fd, key->draft, line, strlen(line), 0, err) || fsync(fd) != 0 ||
        rename(key->draft, key->file) != 0) {
        disk_failed(err, "write", key->file);
        unlink(key->draft);
        return false;
    }
    log_info("storage.key_made", "file", key->file);
    return true;
}

bool storage_key_make(struct storage_key *key, struct error *err)
{
    pthread_mutex_lock(&key->mutex);
    bool is_present =
        key->is_present ||
        (key_write(key, err) && disk_sync_folder(key->state_folder, err) && key_read(key, err));
    pthread_mutex_unlock(&key->mutex);
    return is_present;
}

static void derive(const struct storage_key *key, const char *subject, unsigned char *out,
                   size_t size)
{
    unsigned char hash[32];

    crypto_generichash(hash, sizeof hash, (const unsigned char *)subject, strlen(subject),
                       key->secret, sizeof key->secret);
    memcpy(out, hash, size);
}

struct lineage_keys storage_key_derive(struct storage_key *key, const char *tenant,
                                       const char *lineage)
{
    scoped_free char *cipher = xasprintf("cipher/%s/%s", tenant, lineage);
    scoped_free char *hash = xasprintf("hash/%s/%s", tenant, lineage);

    pthread_mutex_lock(&key->mutex);
    struct lineage_keys keys = {.file = key->file, .is_missing = !key->is_present};
    if (key->is_present) {
        derive(key, "id", keys.id, sizeof keys.id);
        derive(key, cipher, keys.cipher, sizeof keys.cipher);
        derive(key, hash, keys.hash, sizeof keys.hash);
    }
    pthread_mutex_unlock(&key->mutex);
    return keys;
}

bool keys_differ(const struct lineage_keys *keys, const char *what, struct error *err)
{
    return error_set(err, ERR_CONFLICT,
                     "%s was written with %s %s; restore that key or name it with "
                     "--storage-key-file, and restart paddockd. If it is lost, delete the saved "
                     "sessions and checkpoints",
                     what,
                     keys->is_missing ? "a storage key that is missing from"
                                      : "another storage key than the one in",
                     keys->file);
}

void keys_hash(const struct lineage_keys *keys, const void *bytes, size_t size,
               unsigned char hash[HASH_SIZE])
{
    crypto_generichash(hash, HASH_SIZE, bytes, size, keys->hash, sizeof keys->hash);
}

void keys_seal(const struct lineage_keys *keys, const unsigned char binding[HASH_SIZE],
               const void *plain, size_t size, unsigned char *sealed)
{
    randombytes_buf(sealed, SEAL_NONCE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(sealed + SEAL_NONCE, NULL, plain, size, binding,
                                               HASH_SIZE, NULL, sealed, keys->cipher);
}

bool keys_unseal(const struct lineage_keys *keys, const unsigned char binding[HASH_SIZE],
                 const unsigned char *sealed, size_t size, void *plain)
{
    return crypto_aead_xchacha20poly1305_ietf_decrypt(plain, NULL, NULL, sealed + SEAL_NONCE,
                                                      size + SEAL_OVERHEAD - SEAL_NONCE, binding,
                                                      HASH_SIZE, sealed, keys->cipher) == 0;
}
