#include "manager/network/preview_server.h"

#include <event2/listener.h>
#include <sys/queue.h>

#include "common/wire/timer.h"
#include "manager/network/pace.h"
#include "manager/network/relay.h"
#include "manager/network/socket.h"
#include "manager/network/tls.h"

enum {
    MOST_STRANGERS = 512, /* connections that have not been let in; the oldest makes way */
    REVIEW_EVERY_MS = 1000,
    QUIET_MS = 10 * 60000,
};

struct visit {
    struct preview_server *server;
    struct relay *relay;
    struct address_text visitor;
    struct preview_address address; /* its port is 0 until the request has named one */
    struct admission admission;
    char *credential;      /* or NULL */
    struct tunnel *tunnel; /* until it is open */
    bool is_admitted;      /* and so in that list */
    TAILQ_ENTRY(visit) link;
};

struct preview_server {
    struct event_base *base;
    struct preview_options options;
    const struct preview_host *host;
    void *arg;
    struct evconnlistener *listener;
    struct event *review;
    TAILQ_HEAD(visits, visit) strangers, admitted; /* oldest first */
    size_t stranger_count;
};

static void visit_report(const struct visit *visit, bool is_open)
{
    struct relay_totals totals = relay_totals(visit->relay);

    visit->server->host->reported(&visit->address, &visit->admission,
                                  &(struct connection_report){.kind = CONNECTION_PREVIEW,
                                                              .is_open = is_open,
                                                              .host = visit->visitor.text,
                                                              .port = visit->address.port,
                                                              .problem = totals.problem,
                                                              .sent = totals.to_client,
                                                              .received = totals.to_server,
                                                              .duration_ms = totals.duration_ms},
                                  visit->server->arg);
}

static void visit_close(void *arg)
{
    struct visit *visit = arg;
    struct preview_server *server = visit->server;

    if (visit->address.port)
        visit_report(visit, false);
    if (visit->tunnel)
        duplex_close(tunnel_duplex(visit->tunnel));
    TAILQ_REMOVE(visit->is_admitted ? &server->admitted : &server->strangers, visit, link);
    server->stranger_count -= !visit->is_admitted;
    relay_free(visit->relay);
    free(visit->credential);
    free(visit);
}

static void tunnel_opened(int port, const struct error *err, void *arg)
{
    struct visit *visit = arg;
    struct duplex *server = tunnel_duplex(visit->tunnel);
    struct error failure;

    visit->tunnel = NULL;
    if (!err) {
        relay_forward(visit->relay, server, NULL);
        return;
    }
    duplex_close(server);
    error_set(&failure, ERR_UNAVAILABLE, "%s", err->text);
    relay_refuse(visit->relay, &failure);
}

/* The error is the first credential's, or else that there is none. */
static bool visit_admit(struct visit *visit, const struct credentials *credentials,
                        struct error *err)
{
    const struct preview_server *server = visit->server;
    struct error later;

    if (server->host->admit(&visit->address, NULL, &visit->admission, err, server->arg))
        return true;
    for (size_t i = 0; i < credentials->count; i++) {
        if (server->host->admit(&visit->address, credentials->items[i], &visit->admission,
                                i == 0 ? err : &later, server->arg)) {
            visit->credential = xstrdup(credentials->items[i]);
            return true;
        }
    }
    return false;
}

/* So that the credential is in neither the address bar nor anything that the page can read. */
static void browser_redirect(struct visit *visit, const char *origin, const char *target)
{
    scoped_head response = {.status = 303, .reason = "See Other"};

    if (visit->credential)
        head_add(&response, "Set-Cookie",
                 credential_cookie(&response, &visit->server->options.base, visit->credential,
                                   visit->admission.ttl_ms));
    head_add(&response, "Location", head_text(&response, "%s%s", origin, target));
    relay_answer(visit->relay, &response, "The preview is open.");
}

static bool is_for_a_page(const struct head *request)
{
    const char *accepted = head_get(request, "Accept");

    return equal(request->method, "GET") && accepted && strstr(accepted, "text/html");
}

/* At the limit, the oldest that its visitor seems to have left makes way. */
static bool room_make(struct preview_server *server, const char *session)
{
    struct visit *visit, *abandoned = NULL;
    size_t count = 0;

    TAILQ_FOREACH(visit, &server->admitted, link) {
        if (!equal(visit->address.session, session))
            continue;
        count++;
        if (!abandoned && relay_seems_abandoned(visit->relay))
            abandoned = visit;
    }
    if (count >= MOST_CONNECTIONS && abandoned)
        visit_close(abandoned);
    return count < MOST_CONNECTIONS || abandoned;
}

static bool visit_connect(struct visit *visit, struct error *err)
{
    struct preview_server *server = visit->server;

    if (!room_make(server, visit->address.session))
        return error_set(err, ERR_LIMIT,
                         "a session's previews serve %d connections at once; try again later",
                         MOST_CONNECTIONS);
    visit->tunnel = server->host->connect(&visit->address, &visit->admission, tunnel_opened, visit,
                                          err, server->arg);
    if (!visit->tunnel)
        return false;
    TAILQ_REMOVE(&server->strangers, visit, link);
    TAILQ_INSERT_TAIL(&server->admitted, visit, link);
    server->stranger_count--;
    visit->is_admitted = true;
    return true;
}

static bool request_serve(struct visit *visit, struct head *request, struct error *err)
{
    const struct url *base = &visit->server->options.base;

    if (!preview_address_read(base, request, &visit->address, err))
        return false;
    scoped_free char *origin = preview_origin(base, &visit->address);
    struct credentials credentials = credentials_take(request);

    if (!visit_admit(visit, &credentials, err) ||
        !visit_check_source(request, origin, visit->admission.is_public, err))
        return false;
    if (credentials.first_is_from_url && is_for_a_page(request)) {
        browser_redirect(visit, origin, request->target);
        return true;
    }
    visit_request_adapt(request, base);
    return visit_connect(visit, err);
}

static void request_received(struct head *request, void *arg)
{
    struct visit *visit = arg;
    struct error err;

    if (!request_serve(visit, request, &err))
        relay_refuse(visit->relay, &err);
}

static void response_received(struct head *response, void *arg)
{
    const struct visit *visit = arg;

    visit_response_adapt(response, visit->admission.is_public);
}

static void visit_lasted(void *arg)
{
    visit_report(arg, true);
}

static void visitor_came(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *from,
                         int size, void *arg)
{
    static const struct relay_handler handler = {.requested = request_received,
                                                 .responded = response_received,
                                                 .lasting = visit_lasted,
                                                 .finished = visit_close};
    struct preview_server *server = arg;
    struct visit *visit = xcalloc(1, sizeof *visit);
    struct address visitor = address_of_socket(from);
    struct duplex *client = server->options.tls
                                ? tls_duplex(server->base, fd, tls_server(server->options.tls))
                                : socket_duplex(server->base, fd);

    if (server->stranger_count == MOST_STRANGERS)
        visit_close(TAILQ_FIRST(&server->strangers));
    *visit = (struct visit){.server = server,
                            .relay = relay_new(server->base, client, QUIET_MS, &handler, visit),
                            .visitor = address_text(&visitor)};
    TAILQ_INSERT_TAIL(&server->strangers, visit, link);
    server->stranger_count++;
    relay_read_request(visit->relay);
}

/* Out of descriptors, it would spin. The next review starts it again. */
static void accept_failed(struct evconnlistener *listener, void *arg)
{
    evconnlistener_disable(listener);
}

/* A WebSocket must not outlast the URL, the key or the policy that let it in. */
static void visits_review(evutil_socket_t fd, short what, void *arg)
{
    struct preview_server *server = arg;
    struct visit *visit, *next;
    struct admission admission;
    struct error ignored;

    TAILQ_FOREACH_REMOVING(visit, next, &server->admitted, link) {
        if (!server->host->admit(&visit->address, visit->credential, &admission, &ignored,
                                 server->arg))
            visit_close(visit);
    }
    evconnlistener_enable(server->listener);
    timer_start(server->review, REVIEW_EVERY_MS);
}

struct preview_server *preview_server_new(struct event_base *base,
                                          const struct preview_options *options,
                                          const struct preview_host *host, void *arg)
{
    struct preview_server *server = xcalloc(1, sizeof *server);

    *server = (struct preview_server){
        .base = base,
        .options = *options,
        .host = host,
        .arg = arg,
        .listener =
            evconnlistener_new(base, visitor_came, server,
                               LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, options->listener),
        .review = evtimer_new(base, visits_review, server)};
    TAILQ_INIT(&server->strangers);
    TAILQ_INIT(&server->admitted);
    evconnlistener_set_error_cb(server->listener, accept_failed);
    timer_start(server->review, REVIEW_EVERY_MS);
    return server;
}

static void visits_close(struct visits *visits)
{
    struct visit *visit, *next;

    TAILQ_FOREACH_REMOVING(visit, next, visits, link)
        visit_close(visit);
}

void preview_server_free(struct preview_server *server)
{
    if (!server)
        return;
    visits_close(&server->strangers);
    visits_close(&server->admitted);
    evconnlistener_free(server->listener);
    event_free(server->review);
    tls_context_free(server->options.tls);
    free(server);
}

const struct url *preview_server_base(const struct preview_server *server)
{
    return &server->options.base;
}
