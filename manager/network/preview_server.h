/* The listener for previews: each request is checked, and then carried by a tunnel to a server in a
 * sandbox. It serves nothing else, so a sandbox's pages share no origin with the API or the
 * console.
 */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>

#include "manager/network/inbound.h"
#include "manager/network/report.h"
#include "manager/sandbox/tunnel.h"

/* What let a visitor in. */
struct admission {
    char key_id[24]; /* that made the preview */
    bool is_public;
    int64_t ttl_ms;
};

/* What the sessions answer. None of these may free the server. */
struct preview_host {
    /* Whether `credential`, or NULL for none, opens it now. It is asked again every second. */
    bool (*admit)(const struct preview_address *address, const char *credential,
                  struct admission *admission, struct error *err, void *arg);
    /* As tunnel_connect(), with the tunnel charged. */
    struct tunnel *(*connect)(const struct preview_address *address,
                              const struct admission *admission, tunnel_opened_fn *opened,
                              void *opened_arg, struct error *err, void *arg);
    /* The session may be unknown, and `admission` is all zero if there was none. */
    void (*reported)(const struct preview_address *address, const struct admission *admission,
                     const struct connection_report *report, void *arg);
};

struct preview_options {
    int listener;    /* taken */
    SSL_CTX *tls;    /* taken; or NULL */
    struct url base; /* see inbound.h */
};

struct preview_server;

struct preview_server *preview_server_new(struct event_base *base,
                                          const struct preview_options *options,
                                          const struct preview_host *host, void *arg);

/* Closes its connections, and reports them. Accepts NULL. */
void preview_server_free(struct preview_server *server);

const struct url *preview_server_base(const struct preview_server *server);
