/* Which daemon to talk to, and with which key. */
#pragma once

#include "common/error.h"

#define DEFAULT_DAEMON_URL "http://127.0.0.1:7410"

/* It owns its strings. Start from {0}. */
struct credentials {
    char *url;
    char *key;        /* NULL if none was found */
    char *key_source; /* a variable or a file, for messages */
    char *ca_file;    /* NULL for the system's authorities */
};

/* PADDOCK_URL, PADDOCK_API_KEY and PADDOCK_CA_FILE come first. The stored login's key goes only to
 * the URL it was stored with, and a local admin.key only to a loopback URL. */
bool credentials_find(struct credentials *credentials, struct error *err);

/* Replaces the stored login, with its own copy of the CA file. */
bool credentials_store(const struct credentials *credentials, struct error *err);

/* Takes a copy of the key without surrounding space. Refuses one that no header can carry. */
bool credentials_set_key(struct credentials *credentials, const char *key, const char *source,
                         struct error *err);

void credentials_release(struct credentials *credentials);
#define scoped_credentials __attribute__((cleanup(credentials_release))) struct credentials
