#include <strings.h>

#include "manager/api/sandbox_fusion/sandbox_fusion.h"

static void fusion_ping(struct http_request *request)
{
    http_reply_json(request, 200, json_string("pong"));
}

/* clang-format off */
static const struct http_route routes[] = {
    {"POST",   "/sandbox-fusion/run_code", fusion_run_code, ACCESS_TENANT, BODY_JSON, 0, STRICT("")},
    {"GET",    "/sandbox-fusion/v1/ping",  fusion_ping,     ACCESS_PUBLIC, BODY_NONE, 0, STRICT("")},
    {0},
};
/* clang-format on */

/* The password of Basic authentication, or the user if there is none; or NULL. The caller frees it.
 */
static char *basic_key(const struct http_request *request)
{
    const char *value = http_header(request, "Authorization");
    size_t size;

    if (!value || strncasecmp(value, "Basic ", strlen("Basic ")) != 0)
        return NULL;
    value += strlen("Basic ");
    value += strspn(value, " ");
    scoped_free char *pair = base64_decode(value, strlen(value), &size);
    const char *colon = pair ? memchr(pair, ':', size) : NULL;
    if (!colon)
        return NULL;
    size_t user_size = (size_t)(colon - pair), password_size = size - user_size - 1;
    return password_size ? xstrndup(colon + 1, password_size) : xstrndup(pair, user_size);
}

/* These clients have no setting for a key, but they send one that is in their URL. */
static bool fusion_admit(struct http_request *request, const struct http_route *route,
                         struct error *err)
{
    scoped_free char *basic = basic_key(request);
    const char *key = basic ? basic : api_bearer_key(request);

    if (!key && route->access != ACCESS_PUBLIC)
        return error_set(err, ERR_UNAUTHORIZED,
                         "this needs a key; put it in the URL, as in "
                         "http://paddock:KEY@HOST/sandbox-fusion");
    return api_admit_key(request, route, key, err);
}

/* verl retries only a 504. After any other status, it marks the program as wrong. */
static void fusion_refuse(struct http_request *request, int status, const struct error *err)
{
    bool may_pass = status == 410 || status == 429 || status == 503;

    http_reply_json(request, may_pass ? 504 : status, json_pack("{s:s}", "detail", err->text));
}

const struct http_door sandbox_fusion_door = {
    .routes = routes, .admit = fusion_admit, .refuse = fusion_refuse};
