/* Asking the daemon for a preview's URL. */
#pragma once

#include "clients/c/client.h"

struct preview_wish {
    const char *port; /* as it was typed */
    bool is_public;
    int64_t ttl_s; /* 0 for the daemon's default */
};

/* `session` is the daemon's description of one. Returns the API's preview, or NULL. */
json_t *preview_create(struct client *client, const json_t *session,
                       const struct preview_wish *wish, struct error *err);

bool preview_revoke_all(struct client *client, const json_t *session, struct error *err);

/* The URL alone on standard output, and who can use it on standard error. */
void preview_print(const json_t *preview);
