/* Who may ask, and which handler answers.
 *
 * The token comes in a header, and never in a cookie, which every port of this host would get. No
 * other site can send that header, and the check of Host stops one whose name leads here. */
#include <arpa/inet.h>
#include <errno.h>
#include <event2/event.h>
#include <sodium.h>
#include <spawn.h>

#include "agent/models/model.h"
#include "cli/terminal.h"
#include "cli/web/web.h"
#include "clients/c/interrupt.h"
#include "clients/c/url.h"
#include "common/assets.h"
#include "common/tokens.h"

#ifdef __APPLE__
extern char **environ;
#define OPENER "open"
#else
#define OPENER "xdg-open"
#endif

enum { TOKEN_DIGITS = 48, LARGEST_HEADERS = 64 * 1024, TICK_US = 100000 };

extern const struct asset chat_assets[];

struct server {
    struct web web;
    int port;
    struct token token;
    /* Gets the token, once. The browser is started with this, since anyone can read a command line.
     */
    struct token ticket;
};

static const struct route {
    enum evhttp_cmd_type method;
    const char *path;
    web_handler *handle;
} routes[] = {
    {EVHTTP_REQ_GET, "/api/threads", web_threads},   {EVHTTP_REQ_GET, "/api/thread", web_thread},
    {EVHTTP_REQ_POST, "/api/ask", web_ask},          {EVHTTP_REQ_POST, "/api/stop", web_stop},
    {EVHTTP_REQ_GET, "/api/progress", web_progress}, {EVHTTP_REQ_POST, "/api/drop", web_drop},
    {EVHTTP_REQ_GET, "/api/download", web_download}, {EVHTTP_REQ_GET, "/api/result", web_result},
    {EVHTTP_REQ_GET, "/api/chart", web_chart},       {EVHTTP_REQ_GET, "/api/plotly", web_plotly},
    {EVHTTP_REQ_GET, "/api/export", web_export},
};

static const char *header(const struct visit *visit, const char *name)
{
    return evhttp_find_header(evhttp_request_get_input_headers(visit->http), name);
}

/* Whatever the port, so that it can be forwarded by ssh. */
static bool is_for_loopback(const struct visit *visit)
{
    const char *host = evhttp_request_get_host(visit->http);

    return equal(host, "127.0.0.1") || equal(host, "localhost");
}

static bool is_from_own_page(const struct visit *visit)
{
    const char *origin = header(visit, "Origin");

    return !origin || (starts_with(origin, "http://") &&
                       equal(origin + strlen("http://"), header(visit, "Host")));
}

static bool holds(const struct visit *visit, const struct token *secret)
{
    const char *given = header(visit, "Authorization");

    return *secret->text && starts_with(given, "Bearer ") &&
           strlen(given) == strlen("Bearer ") + TOKEN_DIGITS &&
           sodium_memcmp(given + strlen("Bearer "), secret->text, TOKEN_DIGITS) == 0;
}

static bool asset_send(struct visit *visit, const char *path, struct error *err)
{
    const struct asset *asset = asset_find(chat_assets, path[1] ? path + 1 : "index.html");

    if (!asset)
        return error_set(err, ERR_NOT_FOUND, "there is no such page; the chat is at /");
    return visit_reply(visit, HTTP_OK, asset_type(asset), asset_policy(asset),
                       (struct span){asset->bytes, *asset->size});
}

static bool dispatch(struct server *server, struct visit *visit, const char *path,
                     struct error *err)
{
    if (!starts_with(path, "/") || !is_for_loopback(visit))
        return error_set(err, ERR_FORBIDDEN, "open the address that agentctl printed");
    if (!starts_with(path, "/api/"))
        return asset_send(visit, path, err);
    if (!is_from_own_page(visit))
        return error_set(err, ERR_FORBIDDEN, "only the chat's own page may ask this");
    if (equal(path, "/api/token") && holds(visit, &server->ticket)) {
        server->ticket = (struct token){0};
        return visit_reply_json(visit, HTTP_OK, json_pack("{s:s}", "token", server->token.text));
    }
    if (!holds(visit, &server->token))
        return error_set(err, ERR_UNAUTHORIZED,
                         "open the whole address that `agentctl chat --web` printed; it is new at "
                         "each start");
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        if (equal(path, routes[i].path) &&
            evhttp_request_get_command(visit->http) == routes[i].method)
            return routes[i].handle(visit, err);
    }
    return error_set(err, ERR_NOT_FOUND, "there is no such request; load the page again");
}

static int status_of(enum error_kind kind)
{
    static const int statuses[ERR_INTERNAL + 1] = {
        [ERR_INVALID] = 400,   [ERR_UNAUTHORIZED] = 401, [ERR_FORBIDDEN] = 403,
        [ERR_NOT_FOUND] = 404, [ERR_CONFLICT] = 409,
    };

    return statuses[kind] ? statuses[kind] : 500;
}

static void request_arrived(struct evhttp_request *http, void *arg)
{
    struct server *server = arg;
    const struct evhttp_uri *uri = evhttp_request_get_evhttp_uri(http);
    const char *query = evhttp_uri_get_query(uri);
    struct visit visit = {.web = &server->web, .http = http};
    struct error err = {.kind = ERR_INTERNAL};

    evhttp_parse_query_str(query ? query : "", &visit.query);
    visit.thread = evhttp_find_header(&visit.query, "thread");
    if (!dispatch(server, &visit, evhttp_uri_get_path(uri), &err))
        visit_reply_json(&visit, status_of(err.kind), json_pack("{s:s}", "error", err.text));
    evhttp_clear_headers(&visit.query);
}

static bool server_listen(struct server *server, struct evhttp *http, struct error *err)
{
    int64_t port = option_count(server->web.call, "port", 0);
    struct sockaddr_in address = {0};
    socklen_t size = sizeof address;

    if (port > UINT16_MAX)
        return error_set(err, ERR_INVALID, "--port is at most %d", UINT16_MAX);
    struct evhttp_bound_socket *bound =
        evhttp_bind_socket_with_handle(http, "127.0.0.1", (uint16_t)port);
    if (!bound)
        return error_set(err, ERR_UNAVAILABLE,
                         "cannot listen on port %d: %s; choose another --port", (int)port,
                         strerror(errno));
    getsockname(evhttp_bound_socket_get_fd(bound), (struct sockaddr *)&address, &size);
    server->port = ntohs(address.sin_port);
    evhttp_set_max_body_size(http, WEB_LARGEST_BODY);
    evhttp_set_max_headers_size(http, LARGEST_HEADERS);
    evhttp_set_gencb(http, request_arrived, server);
    return true;
}

/* The caller frees it. A browser sends no fragment, so no log or proxy sees the secret. */
static char *server_url(const struct server *server, const char *kind, const struct token *secret)
{
    const char *thread = option_text(server->web.call, "thread");
    scoped_free char *encoded = thread ? evhttp_uriencode(thread, -1, false) : NULL;

    return xasprintf("http://127.0.0.1:%d/#%s=%s%s%s", server->port, kind, secret->text,
                     encoded ? "&thread=" : "", encoded ? encoded : "");
}

static void browser_open(struct server *server)
{
    bool has_desktop = equal(OPENER, "open") || getenv("DISPLAY") || getenv("WAYLAND_DISPLAY");
    pid_t pid;

    if (!has_desktop || !isatty(STDOUT_FILENO))
        return;
    server->ticket = token_random(TOKEN_DIGITS);
    scoped_free char *url = server_url(server, "ticket", &server->ticket);
    scoped_free char *opener = xstrdup(OPENER);
    if (posix_spawnp(&pid, opener, NULL, NULL, (char *[]){opener, url, NULL}, environ) != 0)
        terminal_print(stderr, STYLE_DIM,
                       "No browser could be started; open that address in one.\n");
}

/* A wrong key or model is better told now than after the first question. */
static json_t *about_find(const struct invocation *call, struct error *err)
{
    struct model *model = model_choose(option_text(call, "model"), err);
    scoped_json *caller = model ? client_get(call->client, "/api/v1/whoami", err) : NULL;
    json_t *about = NULL;

    if (caller) {
        scoped_free char *endpoint = url_public(model->base_url);
        terminal_print(stderr, STYLE_DIM, "Model   %s at %s\n", model->label, endpoint);
        about = JSON_OBJECT_OF({
            {"model", json_string(model->label)},
            {"endpoint", json_span(span_of_text(endpoint))},
        });
    }
    model_release(&model);
    return about;
}

static void server_run(struct server *server)
{
    scoped_free char *url = server_url(server, "token", &server->token);

    interrupt_catch();
    terminal_print(stderr, STYLE_DIM,
                   "Open this address, and keep it to yourself. Ctrl-C ends it.\n");
    terminal_print(stdout, STYLE_PLAIN, "%s\n", url);
    fflush(stdout);
    browser_open(server);
    /* A worker inherits the handlers, so they cannot be libevent's. */
    while (!interrupt_pending()) {
        event_base_loopexit(server->web.base, &(struct timeval){.tv_usec = TICK_US});
        event_base_dispatch(server->web.base);
    }
}

static void log_nothing(int severity, const char *message)
{
}

bool web_serve(struct invocation *call, struct error *err)
{
    scoped_json *about = about_find(call, err), *part_files = json_object();
    const char *part;
    json_t *unused;

    if (!about)
        return false;
    event_set_log_callback(log_nothing);
    struct server server = {
        .web = {.call = call, .base = event_base_new(), .about = about, .part_files = part_files},
        .token = token_random(TOKEN_DIGITS)};
    struct evhttp *http = evhttp_new(server.web.base);
    bool is_listening = server_listen(&server, http, err);

    if (is_listening)
        server_run(&server);
    evhttp_free(http);
    web_jobs_end(&server.web);
    event_base_free(server.web.base);
    json_object_foreach(part_files, part, unused)
        unlink(part);
    return is_listening;
}
