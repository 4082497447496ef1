#include "clients/c/url.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <strings.h>

#include "common/wire/base.h"

/* One part of the URL with its credentials removed, or NULL. */
static char *url_part(const char *url, CURLUPart which)
{
    CURLU *parsed = curl_url();
    char *part = NULL;

    if (curl_url_set(parsed, CURLUPART_URL, url, 0) == CURLUE_OK) {
        curl_url_set(parsed, CURLUPART_USER, NULL, 0);
        curl_url_set(parsed, CURLUPART_PASSWORD, NULL, 0);
        curl_url_get(parsed, which, &part, 0);
    }
    char *copy = part ? xstrdup(part) : NULL;
    curl_free(part);
    curl_url_cleanup(parsed);
    return copy;
}

static char *without_final_slashes(char *url)
{
    while (ends_with(url, "/"))
        url[strlen(url) - 1] = '\0';
    return url;
}

char *url_base(const char *text, struct error *err)
{
    scoped_free char *url = xasprintf("%s%s", strstr(text, "://") ? "" : "http://", text);
    scoped_free char *scheme = url_part(url, CURLUPART_SCHEME);

    if ((equal(scheme, "http") || equal(scheme, "https")) && !strpbrk(url, "?#"))
        return without_final_slashes(xstrdup(url));
    error_set(err, ERR_INVALID, "\"%s\" is not a base URL; write it as https://host:port", text);
    return NULL;
}

char *url_public(const char *url)
{
    char *whole = url_part(url, CURLUPART_URL);

    return whole ? without_final_slashes(whole) : xstrdup(url);
}

char *url_host(const char *url)
{
    return url_part(url, CURLUPART_HOST);
}

bool url_is_loopback(const char *url)
{
    scoped_free char *host = url_host(url);
    struct in_addr address;

    if (!host)
        return false;
    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == 127;
    return strcasecmp(host, "localhost") == 0 || equal(host, "[::1]");
}

static void url_add_escaped(struct text *url, const char *bytes, size_t length)
{
    char *escaped = length ? curl_easy_escape(NULL, bytes, (int)length) : NULL;

    if (escaped)
        text_add(url, escaped);
    curl_free(escaped);
}

void url_add_segment(struct text *url, const char *name)
{
    url_add_escaped(url, name, strlen(name));
}

void url_add_path(struct text *url, const char *path)
{
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(path, '/')) {
        url_add_escaped(url, path, (size_t)(slash - path));
        text_add(url, "/");
        path = slash + 1;
    }
    url_add_segment(url, path);
}

void url_add_query(struct text *url, const char *name, const char *value)
{
    if (!value)
        return;
    text_format(url, "%c%s=", strchr(text_string(url), '?') ? '&' : '?', name);
    url_add_segment(url, value);
}
