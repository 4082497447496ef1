/* How a visitor's request to a preview, and the response, are read and changed. Nothing here uses a
 * socket. Each port of each session has an origin of its own: PORT-SESSION.DOMAIN. */
#pragma once

#include "manager/network/head.h"
#include "manager/policy/hosts.h"

#define CREDENTIAL_NAME "paddock_preview" /* in a URL's query, and as a cookie */

struct preview_address {
    char session[64];
    int port;
};

/* `base` has the scheme, the domain and the port that visitors use. The caller frees it. */
char *preview_origin(const struct url *base, const struct preview_address *address);

/* From the Host header. */
bool preview_address_read(const struct url *base, const struct head *request,
                          struct preview_address *address, struct error *err);

enum { MOST_CREDENTIALS = 8 };

/* They last as long as the request. */
struct credentials {
    const char *items[MOST_CREDENTIALS];
    size_t count;
    bool first_is_from_url;
};

/* Takes every one out of the request's URL, headers and cookies, so the sandbox sees none. */
struct credentials credentials_take(struct head *request);

/* A Set-Cookie that gives a browser the credential, for this origin alone. */
const char *credential_cookie(struct head *response, const struct url *base, const char *credential,
                              int64_t ttl_ms);

/* Refuses what another site's page made the browser send. */
bool visit_check_source(const struct head *request, const char *origin, bool is_public,
                        struct error *err);

void visit_request_adapt(struct head *request, const struct url *base);
void visit_response_adapt(struct head *response, bool is_public);
