#include "manager/api/dify/dify.h"

static void dify_health(struct http_request *request)
{
    http_reply_json(request, 200, json_string("ok"));
}

/* clang-format off */
static const struct http_route routes[] = {
    {"POST",   "/dify/v1/sandbox/run", dify_run,    ACCESS_TENANT, BODY_JSON, 0, STRICT("")},
    {"GET",    "/dify/health",         dify_health, ACCESS_PUBLIC, BODY_NONE, 0, STRICT("")},
    {0},
};
/* clang-format on */

static bool dify_admit(struct http_request *request, const struct http_route *route,
                       struct error *err)
{
    const char *key = http_header(request, "X-Api-Key");

    return api_admit_key(request, route, key ? key : api_bearer_key(request), err);
}

/* Dify shows a message only if it comes with a 200, and knows no overload but a 503. */
static void dify_refuse(struct http_request *request, int status, const struct error *err)
{
    bool is_for_author = status == 400 || status == 410 || status == 413;

    if (status == 429)
        status = 503;
    http_reply_json(request, is_for_author ? 200 : status, dify_envelope(-status, err->text, NULL));
}

const struct http_door dify_door = {.routes = routes, .admit = dify_admit, .refuse = dify_refuse};
