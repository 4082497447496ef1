#include "manager/api/console/console.h"

#include "common/assets.h"
#include "common/wire/base.h"

extern const struct asset console_assets[];

static void file_send(struct http_request *request, const char *name)
{
    const struct asset *file = asset_find(console_assets, name);
    struct error err;

    if (!file) {
        error_set(&err, ERR_NOT_FOUND, "the console has no such file; it starts at /");
        http_reply_error(request, &err);
        return;
    }
    http_set_header(request, "Content-Security-Policy", asset_policy(file));
    http_set_header(request, "Referrer-Policy", "no-referrer");
    http_reply(request, 200, asset_type(file), file->bytes, *file->size);
}

static void console_page(struct http_request *request)
{
    file_send(request, "index.html");
}

static void console_asset(struct http_request *request)
{
    file_send(request, http_parameter(request, "name"));
}

/* The page's links are relative, for proxies that add a prefix, so it works only at the top. */
static void console_redirect(struct http_request *request)
{
    http_set_header(request, "Location", strcmp(http_path(request), "/console") ? "../" : "./");
    http_reply_empty(request, 302);
}

static void console_refuse(struct http_request *request, int status, const struct error *err)
{
    http_reply(request, status, "text/plain; charset=utf-8", err->text, strlen(err->text));
}

static const struct http_route routes[] = {
    {"GET", "/", console_page, ACCESS_PUBLIC, BODY_NONE, 0, LENIENT("")},
    {"GET", "/console", console_redirect, ACCESS_PUBLIC, BODY_NONE, 0, LENIENT("")},
    {"GET", "/console/", console_redirect, ACCESS_PUBLIC, BODY_NONE, 0, LENIENT("")},
    {"GET", "/console/index.html", console_redirect, ACCESS_PUBLIC, BODY_NONE, 0, LENIENT("")},
    {"GET", "/console/{name}", console_asset, ACCESS_PUBLIC, BODY_NONE, 0, LENIENT("")},
    {0},
};

const struct http_door console_door = {.routes = routes, .refuse = console_refuse};
