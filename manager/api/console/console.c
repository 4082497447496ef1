#include "manager/api/console/console.h"

#include "common/wire/base.h"

/* Trusted Types forbid innerHTML and its kin, so no text can become markup by mistake. */
#define CONSOLE_POLICY                                                                             \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "              \
    "connect-src 'self'; frame-src 'self'; base-uri 'none'; form-action 'none'; "                  \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

/* frame.html shows a cell's HTML: with no origin, no script but our own, and no network. */
#define FRAME_POLICY                                                                               \
    "sandbox allow-scripts; default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; "    \
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"

static const char *content_type(const char *name)
{
    static const char *const types[][2] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };

    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (strcmp(strrchr(name, '.'), types[i][0]) == 0)
            return types[i][1];
    }
    return "application/octet-stream";
}

static void file_send(struct http_request *request, const char *name)
{
    const struct console_file *file = console_files;
    struct error err;

    while (file->name && strcmp(file->name, name) != 0)
        file++;
    if (!file->name) {
        error_set(&err, ERR_NOT_FOUND, "the console has no such file; it starts at /");
        http_reply_error(request, &err);
        return;
    }
    http_set_header(request, "Content-Security-Policy",
                    strcmp(name, "frame.html") == 0 ? FRAME_POLICY : CONSOLE_POLICY);
    http_set_header(request, "Referrer-Policy", "no-referrer");
    http_reply(request, 200, content_type(name), file->bytes, *file->size);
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
