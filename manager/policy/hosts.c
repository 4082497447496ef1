#include "manager/policy/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <libpsl.h>
#include <stdio.h>
#include <strings.h>

#include "common/units.h"

enum { LONGEST_LABEL = 63, LONGEST_QUOTE = 300 };

static bool address_normalise(int family, char host[HOST_SIZE])
{
    struct in6_addr address;

    return inet_pton(family, host, &address) == 1 && inet_ntop(family, &address, host, HOST_SIZE);
}

/* A resolver would read a name that ends in a number, such as 0x7f.1, as an address. */
static bool is_dns_name(const char *host)
{
    for (const char *label = host;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (length == 0 || length > LONGEST_LABEL || (label[length] && label[length] != '.'))
            return false;
        if (!label[length])
            return strspn(label, "0123456789") < length && !starts_with(label, "0x");
        label += length + 1;
    }
}

static bool host_read(const char *text, size_t length, char host[HOST_SIZE])
{
    bool is_bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';

    if (is_bracketed) {
        text++;
        length -= 2;
    } else if (length > 0 && text[length - 1] == '.') {
        length--;
    }
    if (length >= HOST_SIZE)
        return false;
    for (size_t i = 0; i < length; i++)
        host[i] = (char)tolower((unsigned char)text[i]);
    host[length] = '\0';
    if (is_bracketed)
        return address_normalise(AF_INET6, host);
    return address_normalise(AF_INET, host) || is_dns_name(host);
}

bool endpoint_parse(struct span span, int default_port, struct endpoint *endpoint,
                    struct error *err)
{
    scoped_free char *text = xstrndup(span.bytes, MIN(span.size, LONGEST_QUOTE));
    const char *colon = strchr(text[0] == '[' ? text + strcspn(text, "]") : text, ':');
    int64_t port = default_port;

    if (strchr(text, '/'))
        return error_set(err, ERR_INVALID,
                         "\"%s\" is not a host; write only the name and perhaps a port, such as "
                         "example.com or example.com:8443",
                         text);
    if (strlen(text) != span.size ||
        !host_read(text, colon ? (size_t)(colon - text) : span.size, endpoint->host))
        return error_set(err, ERR_INVALID,
                         "\"%s\" is not a host; write one name in ASCII (its xn-- form, if it has "
                         "other letters), an IPv4 address, or an IPv6 address in brackets",
                         text);
    if (colon && !integer_parse(colon + 1, 1, LAST_PORT, &port))
        return error_set(err, ERR_INVALID, "the port in \"%s\" must be a number from 1 to %d", text,
                         LAST_PORT);
    endpoint->port = (int)port;
    return true;
}

static const char *wildcard_domain(const struct endpoint *rule)
{
    return starts_with(rule->host, "*.") ? rule->host + 2 : NULL;
}

bool rule_parse(const char *text, int default_port, struct endpoint *rule, struct error *err)
{
    bool is_wild = starts_with(text, "*.");
    const char *name = is_wild ? text + 2 : text;
    struct endpoint domain;

    if (strchr(name, '*'))
        return error_set(err, ERR_INVALID,
                         "\"%.200s\" has a * in the wrong place; a wildcard is only a leading "
                         "\"*.\" on a domain, as in \"*.example.com\"",
                         text);
    if (!endpoint_parse(span_of_text(name), default_port, is_wild ? &domain : rule, err))
        return false;
    if (!is_wild)
        return true;
    if (!is_dns_name(domain.host) || strlen(domain.host) + 2 >= HOST_SIZE)
        return error_set(err, ERR_INVALID, "\"%.200s\" needs a domain name after \"*.\"", text);
    if (psl_is_public_suffix(psl_builtin(), domain.host))
        return error_set(err, ERR_INVALID,
                         "%s is a public suffix, so names under it have many owners; name the "
                         "hosts, or your own domain below it",
                         domain.host);
    snprintf(rule->host, sizeof rule->host, "*.%s", domain.host);
    rule->port = domain.port;
    return true;
}

bool rule_covers(const struct endpoint *rule, const struct endpoint *endpoint)
{
    return (rule->port == ANY_PORT || rule->port == endpoint->port) &&
           (wildcard_domain(rule) ? ends_with(endpoint->host, rule->host + 1)
                                  : equal(rule->host, endpoint->host));
}

const char *rule_crossed_suffix(const struct endpoint *rule, const char *host)
{
    const char *domain = wildcard_domain(rule);
    const char *suffix = domain ? psl_unregistrable_domain(psl_builtin(), host) : NULL;

    return suffix && strlen(suffix) >= strlen(domain) ? suffix : NULL;
}

bool endpoint_equal(const struct endpoint *a, const struct endpoint *b)
{
    return a->port == b->port && equal(a->host, b->host);
}

struct endpoint_text endpoint_text(const struct endpoint *endpoint, int default_port)
{
    struct endpoint_text out;
    int length = snprintf(out.text, sizeof out.text, strchr(endpoint->host, ':') ? "[%s]" : "%s",
                          endpoint->host);

    if (endpoint->port != default_port)
        snprintf(out.text + length, sizeof out.text - (size_t)length, ":%d", endpoint->port);
    return out;
}

static int url_default_port(const struct url *url)
{
    return url->is_tls ? HTTPS_PORT : HTTP_PORT;
}

bool url_parse(const char *text, struct url *url, struct error *err)
{
    url->is_tls = strncasecmp(text, "https://", strlen("https://")) == 0;
    if (!url->is_tls && strncasecmp(text, "http://", strlen("http://")) != 0)
        return error_set(err, ERR_INVALID, "a URL must begin with https:// or http://");

    const char *authority = strchr(text, '/') + 2;
    size_t length = strcspn(authority, "/?#");

    url->rest = authority + length;
    if (memchr(authority, '@', length))
        return error_set(err, ERR_INVALID,
                         "a URL may not hold a user or a password; send them in a header");
    for (const char *at = url->rest; *at; at++) {
        if (*at <= ' ' || *at > '~')
            return error_set(err, ERR_INVALID,
                             "a URL may hold only visible ASCII; percent-encode the rest");
    }
    return endpoint_parse((struct span){authority, length}, url_default_port(url), &url->endpoint,
                          err);
}

struct endpoint_text url_authority(const struct url *url)
{
    return endpoint_text(&url->endpoint, url_default_port(url));
}

const char *url_below(const struct url *base, const struct url *url)
{
    if (base->is_tls != url->is_tls || !endpoint_equal(&base->endpoint, &url->endpoint) ||
        !starts_with(url->rest, base->rest))
        return NULL;
    const char *below = url->rest + strlen(base->rest);
    return strchr("/?#", *below) ? below : NULL;
}
