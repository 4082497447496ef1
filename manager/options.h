/* paddockd's command line. */
#pragma once

#include "manager/pool/pool.h"

struct preview_flags {
    const char *listen, *tls_certificate, *tls_key; /* each may be NULL */
    struct url url;                                 /* its host is empty if it was not given */
};

struct options {
    char *state_folder, *policies_folder; /* owned */
    const char *listen, *tls_certificate, *tls_key, *storage_key_file;
    bool allow_plain_http, proxy_resolves;
    struct preview_flags previews;
    const struct engine_kind *engine_kind;
    struct engine_options engine;
    int64_t audit_retention_ms;
    struct pool_options pool; /* its memory_floor is -1 for a share of the host's memory */
};

/* Exits after --help or --version, or with a message after a mistake. */
void options_parse(int argc, char **argv, struct options *options);

void options_clear(struct options *options);
