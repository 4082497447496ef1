/* A policy's `network` section: the only doors in a sandbox's walls. Immutable, and shared between
 * a policy's copies. */
#pragma once

#include "manager/policy/addresses.h"
#include "manager/policy/hosts.h"

enum { PROXY_PORT = 3128 /* on a sandbox's loopback */, MOST_RULES = 1000, MOST_SERVICES = 64 };

/* Something of the operator's choice that appears on a sandbox's loopback. */
struct service {
    char *name;
    char *description;  /* or NULL */
    char *url_text;     /* with no final slash; NULL for a plain TCP service */
    char *headers_file; /* or NULL */
    struct url url;     /* of a TCP service, only the endpoint */
    int local_port;     /* from its name, so that it outlasts reloads and wakes */
};

enum previews { PREVIEWS_NONE, PREVIEWS_PRIVATE, PREVIEWS_PUBLIC, PREVIEWS_COUNT };

extern const char *const previews_names[PREVIEWS_COUNT]; /* the first is NULL */

struct network {
    int references;
    struct endpoints allow;
    struct ranges private_ranges;
    struct service services[MOST_SERVICES];
    size_t service_count;
    enum previews previews;
};

/* Both accept NULL. */
struct network *network_retain(struct network *network);
void network_release(struct network *network);

/* NULL if there is none, or no `network`. */
const struct service *network_service(const struct network *network, const char *name);

/* The HTTP service that `url` lies at or below; or NULL. */
const struct service *network_service_of(const struct network *network, const struct url *url);

/* "PADDOCK_SERVICE_NAME". The caller frees it. */
char *service_variable(const struct service *service);

/* Reads its headers_file, afresh, so a secret can be replaced with no reload. The headers belong to
 * `arena`. An error never quotes the file. */
bool service_headers(const struct service *service, struct pairs *headers, struct arena *arena,
                     struct error *err);

/* Reads it, only to see that it can be used. */
bool service_check_headers(const struct service *service, struct error *err);

/* Whether it is a token, as HTTP's methods and header names are. */
bool is_http_token(const char *text);
