#include "manager/network/inbound.h"

#include <strings.h>

#include "common/units.h"

/* A browser takes a cookie with this prefix only from the host itself, and only over HTTPS. */
#define HOST_ONLY "__Host-"

char *preview_origin(const struct url *base, const struct preview_address *address)
{
    return xasprintf("http%s://%d-%s.%s", base->is_tls ? "s" : "", address->port, address->session,
                     url_authority(base).text);
}

static bool host_read(const struct url *base, const char *text, struct preview_address *address)
{
    struct endpoint named;
    struct error ignored;
    int64_t port;

    if (!endpoint_parse(span_of_text(text), ANY_PORT, &named, &ignored))
        return false;
    char *domain = named.host;
    char *session = strsep(&domain, ".");
    const char *digits = strsep(&session, "-");
    if (!session || !equal(domain, base->endpoint.host) || *digits == '0' ||
        !integer_parse(digits, 1, LAST_PORT, &port))
        return false;
    copy_text(address->session, sizeof address->session, session);
    address->port = (int)port;
    return true;
}

bool preview_address_read(const struct url *base, const struct head *request,
                          struct preview_address *address, struct error *err)
{
    if (head_count(request, "Host") != 1 || !host_read(base, head_get(request, "Host"), address))
        return error_set(err, ERR_NOT_FOUND,
                         "a preview's host is PORT-SESSION.%s; open the URL that you were given, "
                         "and have any proxy in between pass the Host header on",
                         base->endpoint.host);
    return request->target[0] == '/' ||
           error_set(err, ERR_INVALID, "a preview is not a proxy, so ask it for a path");
}

static void credential_add(struct credentials *found, const char *text)
{
    if (found->count < MOST_CREDENTIALS)
        found->items[found->count++] = text;
}

/* What follows the "=", if the part has that name; or NULL. */
static const char *value_if_named(const char *part, const char *name)
{
    part += strspn(part, " \t");
    if (strncasecmp(part, name, strlen(name)) != 0)
        return NULL;
    part += strlen(name);
    part += strspn(part, " \t");
    return *part == '=' ? part + 1 : NULL;
}

static const char *credential_in(const char *part)
{
    const char *value = value_if_named(part, CREDENTIAL_NAME);

    return value ? value : value_if_named(part, HOST_ONLY CREDENTIAL_NAME);
}

static const char *domain_in(const char *part)
{
    return value_if_named(part, "Domain");
}

/* A list of NAME=VALUE parts, less those in which `value_in` finds something. */
static const char *parts_sift(struct head *head, const char *list, const char *separator,
                              const char *(*value_in)(const char *), struct credentials *found)
{
    char *rest = arena_adopt(&head->arena, xstrdup(list));
    char *kept = arena_array(&head->arena, strlen(list) + 2, 1), *end = kept;

    while (rest) {
        const char *part = strsep(&rest, separator), *value = value_in(part);
        if (!value)
            end = stpcpy(stpcpy(end, separator), part);
        else if (found)
            credential_add(found, value);
    }
    return *kept ? kept + 1 : kept;
}

struct credentials credentials_take(struct head *request)
{
    static const char *const headers[] = {"Paddock-Preview-Token", "E2B-Traffic-Access-Token"};
    const char *query = strchr(request->target, '?');
    struct credentials found = {0};
    const char *kept = query ? parts_sift(request, query + 1, "&", credential_in, &found) : NULL;

    found.first_is_from_url = found.count > 0;
    if (kept && found.first_is_from_url)
        request->target = head_text(request, "%.*s%s%s", (int)(query - request->target),
                                    request->target, *kept ? "?" : "", kept);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        if (head_get(request, headers[i]))
            credential_add(&found, head_get(request, headers[i]));
        head_remove(request, headers[i]);
    }
    for (size_t i = 0; i < request->count; i++) {
        struct header *header = &request->headers[i];
        if (header_is(header, "Cookie"))
            header->value = parts_sift(request, header->value, ";", credential_in, &found);
        if (header_is(header, "Referer") && strstr(header->value, CREDENTIAL_NAME))
            header->value =
                head_text(request, "%.*s", (int)strcspn(header->value, "?"), header->value);
    }
    if (head_count(request, "Cookie") == 1 && !*head_get(request, "Cookie"))
        head_remove(request, "Cookie");
    return found;
}

const char *credential_cookie(struct head *response, const struct url *base, const char *credential,
                              int64_t ttl_ms)
{
    return head_text(response,
                     "%s" CREDENTIAL_NAME "=%s; Path=/; Max-Age=%lld; HttpOnly; SameSite=Lax%s",
                     base->is_tls ? HOST_ONLY : "", credential, (long long)(ttl_ms / 1000 + 1),
                     base->is_tls ? "; Secure" : "");
}

bool visit_check_source(const struct head *request, const char *origin, bool is_public,
                        struct error *err)
{
    const char *from = head_get(request, "Origin"), *site = head_get(request, "Sec-Fetch-Site");
    bool is_own = equal(site, "same-origin"); /* its own form can have the origin "null" */
    bool follows_link =
        equal(request->method, "GET") && equal(head_get(request, "Sec-Fetch-Dest"), "document");

    if (from && !equal(from, origin) && !(is_own && equal(from, "null")))
        return error_set(err, ERR_FORBIDDEN, "only a preview's own pages, at %s, may call it",
                         origin);
    if (is_public)
        return true;
    /* Previews under one domain are one site, so SameSite does not keep them apart. */
    if (site && !is_own && !equal(site, "none") && !follows_link)
        return error_set(err, ERR_FORBIDDEN,
                         "a private preview cannot be part of another page; open it in a tab");
    return !head_get(request, "Service-Worker") ||
           error_set(err, ERR_FORBIDDEN,
                     "a private preview cannot have a service worker, which would see the next "
                     "URL's credential");
}

void visit_request_adapt(struct head *request, const struct url *base)
{
    head_set(request, "X-Forwarded-Proto", base->is_tls ? "https" : "http");
    head_set(request, "X-Forwarded-Host", head_get(request, "Host"));
}

void visit_response_adapt(struct head *response, bool is_public)
{
    /* These act on other previews, or on a proxy in front of us. */
    static const char *const overreaching[] = {"Clear-Site-Data",  "Set-Cookie2",     "Alt-Svc",
                                               "X-Accel-Redirect", "X-Accel-Expires", "X-Sendfile"};
    size_t kept = 0;

    for (size_t i = 0; i < COUNT_OF(overreaching); i++)
        head_remove(response, overreaching[i]);
    for (size_t i = 0; i < response->count; i++) {
        struct header header = response->headers[i];
        bool is_cookie = header_is(&header, "Set-Cookie");
        int own = (int)strcspn(header.value, ";");
        if (is_cookie && header.value[own]) {
            const char *attributes = parts_sift(response, header.value + own, ";", domain_in, NULL);
            header.value = head_text(response, "%.*s%s", own, header.value, attributes);
        }
        if (!is_cookie || !credential_in(header.value))
            response->headers[kept++] = header;
    }
    response->count = kept;
    if (is_public)
        return;
    head_set(response, "Cross-Origin-Resource-Policy", "same-origin");
    head_add(response, "Cache-Control", "private");
}
