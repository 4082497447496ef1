#include "manager/network/upstream.h"

#include <curl/curl.h>

#include "common/log.h"
#include "manager/policy/addresses.h"

static const char *variable(const char *lower, const char *upper)
{
    const char *value = getenv(lower);

    value = value && *value ? value : getenv(upper);
    return value && *value ? value : NULL;
}

static bool entry_covers(const char *entry, const struct endpoint *target)
{
    struct address address;
    struct endpoint named;
    struct error ignored;
    struct range range;

    if (equal(entry, "*"))
        return true;
    if (range_parse(entry, &range, &ignored))
        return address_parse(target->host, &address) &&
               ranges_hold((struct ranges){&range, 1}, &address);
    if (!endpoint_parse(span_of_text(entry + strspn(entry, "*.")), target->port, &named, &ignored))
        return false;
    scoped_free char *suffix = xasprintf(".%s", named.host);
    return named.port == target->port &&
           (equal(named.host, target->host) || ends_with(target->host, suffix));
}

static bool no_proxy_covers(const char *list, const struct endpoint *target)
{
    scoped_free char *copy = xstrdup(list);

    for (char *rest = copy; rest;) {
        if (entry_covers(strsep(&rest, ", \t"), target))
            return true;
    }
    return false;
}

/* The caller frees it. */
static char *url_part(CURLU *url, CURLUPart part, unsigned flags)
{
    char *found = NULL;

    curl_url_get(url, part, &found, flags);
    char *text = xstrdup(found ? found : "");
    curl_free(found);
    return text;
}

static bool upstream_read(CURLU *url, struct upstream *upstream, struct error *err)
{
    scoped_free char *scheme = url_part(url, CURLUPART_SCHEME, 0);
    scoped_free char *host = url_part(url, CURLUPART_HOST, 0);
    scoped_free char *port = url_part(url, CURLUPART_PORT, CURLU_DEFAULT_PORT);
    scoped_free char *user = url_part(url, CURLUPART_USER, CURLU_URLDECODE);
    scoped_free char *password = url_part(url, CURLUPART_PASSWORD, CURLU_URLDECODE);
    scoped_free char *authority = xasprintf("%s:%s", host, port);
    scoped_free char *secret = xasprintf("%s:%s", user, password);
    scoped_json *encoded = json_base64(secret, strlen(secret));

    if (!equal(scheme, "http") ||
        !endpoint_parse(span_of_text(authority), HTTP_PORT, &upstream->endpoint, err))
        return false;
    upstream->is_used = true;
    upstream->authorization = *user ? xasprintf("Basic %s", json_string_value(encoded)) : NULL;
    return true;
}

bool upstream_for(const struct endpoint *target, bool is_tls, struct upstream *upstream,
                  struct error *err)
{
    const char *name = is_tls ? "https_proxy" : "http_proxy";
    const char *text = variable(name, is_tls ? "HTTPS_PROXY" : "HTTP_PROXY");
    const char *exceptions = variable("no_proxy", "NO_PROXY");

    *upstream = (struct upstream){0};
    if (!text || no_proxy_covers("localhost,127.0.0.0/8,::1", target) ||
        (exceptions && no_proxy_covers(exceptions, target)))
        return true;
    scoped_free char *whole = xasprintf("%s%s", strstr(text, "://") ? "" : "http://", text);
    CURLU *url = curl_url();
    bool is_usable = curl_url_set(url, CURLUPART_URL, whole, 0) == CURLUE_OK &&
                     upstream_read(url, upstream, err);

    curl_url_cleanup(url);
    return is_usable || error_set(err, ERR_UNAVAILABLE,
                                  "the daemon's %s cannot be used; the operator must give it as "
                                  "http://HOST:PORT, with USER:PASSWORD@ if it needs them",
                                  name);
}

void upstream_refusal(int status, const char *reason, struct error *err)
{
    error_set(err, ERR_UNAVAILABLE, "it answered %d %.100s%s", status, reason,
              status == PROXY_LOGIN_NEEDED
                  ? "; the operator must put its USER:PASSWORD@ in the daemon's proxy variables"
                  : "");
}

void upstream_warn_if_unusable(void)
{
    static const struct endpoint anywhere = {"anywhere.invalid", HTTPS_PORT};
    struct upstream upstream;
    struct error err;

    for (int is_tls = 0; is_tls < 2; is_tls++) {
        if (!upstream_for(&anywhere, is_tls, &upstream, &err))
            log_warn("upstream.unusable", "problem", err.text);
        free(upstream.authorization);
    }
}
