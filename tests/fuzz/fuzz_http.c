/* Raw bytes through the real server, its doors and the core, on the fake engine. */
#include <errno.h>
#include <event2/buffer.h>
#include <signal.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/log.h"
#include "common/paths.h"
#include "manager/api/api.h"
#include "manager/api/console/console.h"
#include "manager/session/listing.h"
#include "manager/session/tokens.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/http_input.h"
#include "tests/unit/fake_daemon.h"

enum { QUIET_TURNS = 4, MOST_TURNS = 100000, PADDING_SIZE = SMALL_CLAIM + 1 };

static const struct http_door *const doors[] = {
    &native_door, &e2b_api_door,        &e2b_sandbox_door, &e2b_rpc_door, &mcp_door,
    &dify_door,   &sandbox_fusion_door, &open_webui_door,  &console_door, NULL};

static struct fake_daemon core;
static struct api api;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static struct caller admin;
static char *admin_key;
static struct token session_in_use;

static struct pool_report *pools_report(void *arg)
{
    return pool_report(core.pool);
}

static int pools_drain(void *arg, const char *policy)
{
    return pool_drain(core.pool, policy);
}

static bool reload(void *arg, const struct caller *by, struct error *err)
{
    fake_daemon_reload(&core);
    return true;
}

static void folder_remove(void)
{
    fake_daemon_remove_folder(&core);
}

static void server_start(void)
{
    static const struct http_options options = {.doors = doors, .context = &api};
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    log_set_level("error");
    require(sodium_init() >= 0);
    fake_daemon_init(&core, 64 * GIB, 1);
    atexit(folder_remove);
    fake_daemon_write(&core, "p.yaml", "image: i\npool: {warm: 0}");
    fake_daemon_start(&core);
    api = (struct api){.sessions = core.sessions,
                       .tenants = core.tenants,
                       .engine = "fake",
                       .report_pools = pools_report,
                       .drain_pool = pools_drain,
                       .reload = reload};

    scoped_free char *key_path = xasprintf("%s/admin.key", core.folder);
    admin_key = path_read(key_path, KIB, NULL, &err);
    admin_key[strcspn(admin_key, "\n")] = '\0';
    require(tenants_authenticate(core.tenants, admin_key, &admin, &err));
    snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", core.folder);
    require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
            listen(listener, 8) == 0 && http_start(core.base, listener, &options, &err));
}

static void turn(void)
{
    fake_finish_cells(&core.fake);
    fake_daemon_turn(&core);
}

static void session_opened(struct session *session, const struct error *err, void *arg)
{
    require(session != NULL);
    copy_text(session_in_use.text, sizeof session_in_use.text, session_id(session));
}

/* One running session, and no others left from earlier inputs. */
static struct session *session_ensure(void)
{
    scoped_arena arena = {0};
    struct session_page live;
    struct session *kept = NULL;
    struct error err;

    require(sessions_list(core.sessions, &admin,
                          &(struct session_filter){.running = true, .paused = true},
                          &(struct page_request){.limit = 1000}, &live, &arena, &err));
    for (size_t i = 0; i < live.count; i++) {
        struct session *session = session_find(core.sessions, &admin, live.sessions[i].id, &err);
        if (equal(session_id(session), session_in_use.text) && !session_is_paused(session))
            kept = session;
        else
            session_end(session, &admin, NULL, NULL);
    }
    if (kept)
        return kept;
    *session_in_use.text = '\0';
    require(session_open(core.sessions, &admin, &(struct session_options){0}, session_opened, NULL,
                         &err));
    while (!*session_in_use.text)
        turn();
    return session_find(core.sessions, &admin, session_in_use.text, &err);
}

static const struct http_route *route_numbered(size_t number)
{
    for (size_t door = 0;; door = doors[door + 1] ? door + 1 : 0) {
        for (const struct http_route *route = doors[door]->routes; route->method; route++) {
            if (number-- == 0)
                return route;
        }
    }
}

/* A query may follow the route's number, up to a space. Returns how much of the input it used. */
static size_t request_line_add(struct evbuffer *out, const uint8_t *data, size_t size)
{
    const struct http_route *route = route_numbered(size ? data[0] : 0);
    size_t used = MIN(size, 1);

    evbuffer_add_printf(out, "%s ", route->method);
    for (const char *at = route->pattern; *at; at++) {
        if (*at == '{') {
            evbuffer_add_printf(out, "%s", starts_with(at, "{id}") ? session_in_use.text : "p");
            at = strchr(at, '}');
        } else {
            evbuffer_add(out, at, 1);
        }
    }
    if (used < size && data[used] == '?') {
        while (used < size && data[used] != ' ' && data[used] < ROUTE)
            evbuffer_add(out, &data[used++], 1);
        used += used < size && data[used] == ' ';
    }
    evbuffer_add_printf(out, " HTTP/1.1\r\nHost: x\r\n");
    return used;
}

static size_t body_size(const uint8_t *data, size_t size)
{
    size_t total = 0;

    for (size_t at = 0; at < size && data[at] != ROUTE; at++)
        total += data[at] == PADDING ? PADDING_SIZE : data[at] != SERVER_S_TURN;
    return total;
}

/* Sends and receives until the server is quiet. False once it has closed the connection. */
static bool converse(int client, struct evbuffer *out, struct evbuffer *in)
{
    for (int quiet = 0; quiet < QUIET_TURNS; quiet++) {
        bool sent = evbuffer_get_length(out) > 0 && evbuffer_write(out, client) > 0;
        turn();
        int count = evbuffer_read(in, client, -1);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            return false;
        if (sent || count > 0 || !TAILQ_EMPTY(&core.fake.calls))
            quiet = 0;
    }
    return true;
}

static bool budget_is_empty(void)
{
    static const struct budget empty;

    return memcmp(tenants_share(core.tenants, admin.tenant)->budget, &empty, sizeof empty) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char failure[] = "HTTP/1.1 500 Internal Server Error\r\n";

    if (!admin_key)
        server_start();
    scoped_free char *token = xstrdup(token_issue(session_ensure(), &admin));
    struct evbuffer *out = evbuffer_new(), *in = evbuffer_new();
    int client = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    const uint8_t *goodbye = memchr(data, ABRUPT_GOODBYE, size);
    int paddings = 0;

    require(connect(client, (struct sockaddr *)&address, sizeof address) == 0);
    size = goodbye ? (size_t)(goodbye - data) : size;
    for (size_t at = 0; at < size;) {
        uint8_t byte = data[at++];
        if (byte == ROUTE)
            at += request_line_add(out, data + at, size - at);
        else if (byte == KEYS)
            evbuffer_add_printf(out,
                                "Authorization: Bearer %s\r\nE2b-Sandbox-Id: %s\r\n"
                                "X-Access-Token: %s\r\n",
                                admin_key, session_in_use.text, token);
        else if (byte == BODY)
            evbuffer_add_printf(out, "Content-Length: %zu\r\n\r\n",
                                body_size(data + at, size - at));
        else if (byte == PADDING && paddings++ < 4)
            evbuffer_add_printf(out, "%*s", PADDING_SIZE, "");
        else if (byte == SERVER_S_TURN)
            converse(client, out, in);
        else
            evbuffer_add(out, &byte, 1);
    }
    if (goodbye) {
        evbuffer_write(out, client);
    } else if (converse(client, out, in)) {
        store_flush(core.store);
        converse(client, out, in);
    }
    close(client);

    /* Whatever it was, it got no 500, and nothing is held for a client that has gone. */
    require(evbuffer_search(in, failure, strlen(failure), NULL).pos < 0);
    for (int turns = 0; turns < QUIET_TURNS || !budget_is_empty(); turns++) {
        require(turns < MOST_TURNS);
        turn();
    }
    evbuffer_free(out);
    evbuffer_free(in);
    return 0;
}
