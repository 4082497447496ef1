/* Names, ports and URLs. Each is parsed once, into the one spelling that is checked and dialled. */
#pragma once

#include "common/error.h"
#include "common/values.h"

enum { HOST_SIZE = 254, HTTP_PORT = 80, HTTPS_PORT = 443, LAST_PORT = 65535, ANY_PORT = 0 };

/* `host` is a lower-case DNS name with no final dot, or an IP address as inet_ntop() writes it. As
 * a rule it may also be "*.DOMAIN", which stands for every name below that domain. */
struct endpoint {
    char host[HOST_SIZE];
    int port;
};

struct endpoints {
    struct endpoint *items;
    size_t count;
};

/* "HOST" or "HOST:PORT", with an IPv6 address in brackets. */
bool endpoint_parse(struct span text, int default_port, struct endpoint *endpoint,
                    struct error *err);

/* The same, or a wildcard over a domain that has one owner. */
bool rule_parse(const char *text, int default_port, struct endpoint *rule, struct error *err);

/* `endpoint` may be a rule too. */
bool rule_covers(const struct endpoint *rule, const struct endpoint *endpoint);

/* Under "*.amazonaws.com" lies "s3.amazonaws.com", where anyone can have a name. If the rule's
 * wildcard reaches the host through such a public suffix, returns that part of `host`. */
const char *rule_crossed_suffix(const struct endpoint *rule, const char *host);

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b);

struct endpoint_text {
    char text[HOST_SIZE + 8];
};

/* It leaves out the port if that is `default_port`. */
struct endpoint_text endpoint_text(const struct endpoint *endpoint, int default_port);

struct url {
    bool is_tls;
    struct endpoint endpoint;
    const char *rest; /* the path and the query, in the parsed text; it may be empty */
};

/* An http or https URL with no user or password. */
bool url_parse(const char *text, struct url *url, struct error *err);

/* As in a Host header. */
struct endpoint_text url_authority(const struct url *url);

/* What follows `base` in `url`; or NULL if it is not at or below it. */
const char *url_below(const struct url *base, const struct url *url);
