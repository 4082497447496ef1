#include "manager/network/outbound.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/log.h"

static bool is_echoing(const char *method)
{
    return strcasestr(method, "TRACE") || strcasestr(method, "TRACK");
}

bool proxy_request_read(const struct head *request, struct url *url, struct error *err)
{
    if (equal(request->method, "CONNECT")) {
        *url = (struct url){.is_tls = true, .rest = ""};
        return endpoint_parse(span_of_text(request->target), HTTPS_PORT, &url->endpoint, err);
    }
    if (is_echoing(request->method)) /* an upstream proxy would show its own credentials */
        return error_set(err, ERR_FORBIDDEN, "TRACE is not passed on");
    if (request->target[0] == '/')
        return error_set(err, ERR_INVALID,
                         "port %d is the sandbox's proxy, so ask it for a whole URL", PROXY_PORT);
    return url_parse(request->target, url, err) &&
           (!url->is_tls || error_set(err, ERR_INVALID,
                                      "this client asked the proxy for an https URL; use one that "
                                      "sends CONNECT, such as requests or curl"));
}

void request_address(struct head *request, const struct url *url, bool is_for_proxy)
{
    const char *authority = head_text(request, "%s", url_authority(url).text);

    head_set(request, "Host", authority);
    request->target =
        head_text(request, "%s%s%s%s", is_for_proxy ? "http://" : "", is_for_proxy ? authority : "",
                  url->rest[0] == '/' ? "" : "/", url->rest);
}

/* Servers differ in what they decode first, and how often, so any spelling of ".." counts. */
static bool has_two_dots(const char *segment)
{
    int dots = 0;

    for (const char *at = segment; *at && dots < 2; at++) {
        size_t escape = *at == '%' ? 1 : 0;
        while (escape && starts_with(at + escape, "25"))
            escape += 2;
        bool is_escaped_dot = escape && strncasecmp(at + escape, "2e", 2) == 0;
        dots = *at == '.' || is_escaped_dot ? dots + 1 : 0;
        at += is_escaped_dot ? escape + 1 : 0;
    }
    return dots == 2;
}

/* No server could part one such as "main...dev". */
static bool is_plain_word(const char *segment)
{
    for (const char *at = segment; *at; at++) {
        if (!isalnum((unsigned char)*at) && (at == segment || !strchr("._-", *at)))
            return false;
    }
    return true;
}

static bool path_may_climb(const char *target)
{
    scoped_free char *path = xstrndup(target, strcspn(target, "?"));

    for (char *rest = path; rest;) {
        const char *segment = strsep(&rest, "/");
        if (has_two_dots(segment) && !is_plain_word(segment))
            return true;
    }
    return false;
}

static bool service_request_check(const struct head *request, const struct service *service,
                                  struct error *err)
{
    static const char *const overrides[] = {"X-HTTP-Method-Override", "X-HTTP-Method",
                                            "X-Method-Override"};
    bool echoes = is_echoing(request->method);

    for (size_t i = 0; i < request->count; i++) {
        for (size_t n = 0; n < COUNT_OF(overrides); n++)
            echoes |= header_is(&request->headers[i], overrides[n]) &&
                      is_echoing(request->headers[i].value);
    }
    if (echoes)
        return error_set(err, ERR_FORBIDDEN, "TRACE would show its credentials");
    if (request->target[0] != '/' || strcasecmp(request->method, "CONNECT") == 0)
        return error_set(err, ERR_FORBIDDEN, "it is not a proxy, so ask it for a path");
    if (*service->url.rest && path_may_climb(request->target))
        return error_set(err, ERR_FORBIDDEN, "a path with \"..\" could leave its URL");
    return true;
}

static bool secrets_add(struct head *request, const struct service *service, struct error *err)
{
    struct pairs secrets;

    if (!service_headers(service, &secrets, &request->arena, err)) {
        log_error("service.headers_unusable", "service", service->name, "problem", err->text);
        return error_set(
            err, ERR_UNAVAILABLE,
            "its headers_file cannot be used; the daemon's log tells the operator why");
    }
    for (size_t i = 0; i < secrets.count; i++)
        head_remove(request, secrets.items[i].name);
    for (size_t i = 0; i < secrets.count; i++)
        head_add(request, secrets.items[i].name, secrets.items[i].value.bytes);
    return true;
}

bool service_request_make(struct head *request, const struct service *service, struct url *url,
                          struct error *err)
{
    /* With these, a server in front of the service would send the request elsewhere. */
    static const char *const rerouting[] = {"Forwarded",      "X-Forwarded-Host",
                                            "X-Host",         "X-Forwarded-Server",
                                            "X-Original-URL", "X-Rewrite-URL"};

    if (!service_request_check(request, service, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(rerouting); i++)
        head_remove(request, rerouting[i]);
    *url = service->url;
    url->rest = head_text(request, "%s%s", service->url.rest, request->target);
    return secrets_add(request, service, err);
}

/* `text` as the sandbox would ask for it, if it lies within the service; or else unchanged. */
static const char *url_localise(struct head *response, const char *text,
                                const struct service *service)
{
    struct url url = service->url;
    struct error ignored;

    url.rest = text;
    if (starts_with(text, "//") || (text[0] != '/' && !url_parse(text, &url, &ignored)))
        return text;
    const char *below = url_below(&service->url, &url);
    return below ? head_text(response, "http://127.0.0.1:%d%s", service->local_port, below) : text;
}

/* "<URL>; rel=next, <URL>; rel=last" */
static const char *links_localise(struct head *response, const char *links,
                                  const struct service *service)
{
    char *rest = arena_adopt(&response->arena, xstrdup(links)), *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    fputs(strsep(&rest, "<"), out);
    while (rest) {
        fprintf(out, "<%s>", url_localise(response, strsep(&rest, ">"), service));
        fputs(rest ? strsep(&rest, "<") : "", out);
    }
    fclose(out);
    return arena_adopt(&response->arena, text);
}

void service_response_adapt(struct head *response, const struct service *service)
{
    for (size_t i = 0; i < response->count; i++) {
        struct header *header = &response->headers[i];
        if (header_is(header, "Location"))
            header->value = url_localise(response, header->value, service);
        else if (header_is(header, "Link"))
            header->value = links_localise(response, header->value, service);
    }
}
