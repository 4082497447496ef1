#include "manager/network/passage.h"

#include "manager/network/outbound.h"
#include "manager/network/relay.h"
#include "manager/network/upstream.h"

struct passage {
    struct passages *passages;
    struct policy *policy;         /* retained, for the sake of `service` */
    const struct service *service; /* or NULL */
    struct url url;                /* its host is empty until the client has named one */
    struct relay *relay;
    struct dial *dial; /* while it is under way */
    bool has_address, is_proxied;
    struct address address;
    struct error problem; /* if it has a kind */
    LIST_ENTRY(passage) link;
};

static bool speaks_http(const struct passage *passage)
{
    return !passage->service || passage->service->url_text;
}

static void passage_report(const struct passage *passage, bool is_open)
{
    struct relay_totals totals = relay_totals(passage->relay);
    struct address_text address = address_text(&passage->address);
    const struct endpoint *endpoint = &passage->url.endpoint;

    passage->passages->handler->reported(
        &(struct connection_report){.kind = passage->service ? CONNECTION_SERVICE : CONNECTION_HOST,
                                    .is_open = is_open,
                                    .host = *endpoint->host ? endpoint->host : NULL,
                                    .port = endpoint->port,
                                    .service = passage->service ? passage->service->name : NULL,
                                    .address = passage->has_address ? address.text : NULL,
                                    .problem =
                                        passage->problem.kind ? &passage->problem : totals.problem,
                                    .sent = totals.to_server,
                                    .received = totals.to_client,
                                    .duration_ms = totals.duration_ms},
        passage->passages->arg);
}

static void passage_close(void *arg)
{
    struct passage *passage = arg;

    if (!passage->problem.kind && !relay_totals(passage->relay).problem &&
        (passage->dial || !*passage->url.endpoint.host))
        error_set(&passage->problem, ERR_UNAVAILABLE, "it was given up before it was made");
    passage_report(passage, false);
    if (passage->dial)
        dial_cancel(passage->dial);
    LIST_REMOVE(passage, link);
    passage->passages->count--;
    relay_free(passage->relay);
    policy_release(passage->policy);
    free(passage);
}

/* Notes why, and tells the model. Returns that sentence. */
static struct error passage_fail(struct passage *passage, const struct error *why,
                                 const char *outcome)
{
    struct error told = *why;

    passage->problem = *why;
    if (passage->service)
        error_prefix(&told, "A connection to the service %s %s", passage->service->name, outcome);
    else if (*passage->url.endpoint.host)
        error_prefix(&told, "A connection to %s %s",
                     endpoint_text(&passage->url.endpoint, ANY_PORT).text, outcome);
    else
        error_prefix(&told, "A connection %s", outcome);
    passage->passages->handler->troubled(told.text, passage->passages->arg);
    return told;
}

/* It may be gone afterwards, unless it speaks HTTP. */
static void passage_refuse(struct passage *passage, const struct error *why)
{
    struct error told =
        passage_fail(passage, why, why->kind == ERR_UNAVAILABLE ? "failed" : "was refused");

    if (speaks_http(passage))
        relay_refuse(passage->relay, &told);
    else
        passage_close(passage);
}

static bool is_same_service(const struct service *a, const struct service *b)
{
    return a && endpoint_equal(&a->url.endpoint, &b->url.endpoint) &&
           same_text(a->url_text, b->url_text);
}

static bool passage_is_allowed(const struct passage *passage, struct error *err)
{
    const struct reach *reach = &passage->passages->reach;
    const struct service *service = passage->service;

    if (service && !is_same_service(reach_service_at(reach, service->local_port), service))
        return error_set(err, ERR_FORBIDDEN, "the policy no longer has it");
    if (!service && !reach_allows_host(reach, &passage->url.endpoint, err))
        return false;
    return !passage->has_address || reach_allows_address(reach, &passage->address, service, err);
}

static void request_send(struct passage *passage, const struct dialled *dialled)
{
    struct head *request = relay_request(passage->relay);

    passage->is_proxied = dialled->is_proxy;
    request_address(request, &passage->url, dialled->is_proxy);
    relay_forward(passage->relay, dialled->server,
                  dialled->is_proxy ? dialled->proxy_authorization : NULL);
}

static enum dial_kind dial_kind_of(const struct passage *passage)
{
    if (!speaks_http(passage))
        return DIAL_TCP;
    if (!passage->url.is_tls)
        return DIAL_HTTP;
    return passage->service ? DIAL_OUR_TLS : DIAL_THEIR_TLS;
}

static void dial_ended(const struct dialled *dialled, const struct error *err, void *arg)
{
    struct passage *passage = arg;
    struct error refusal;

    passage->dial = NULL;
    if (err) {
        passage_refuse(passage, err);
        return;
    }
    passage->has_address = dialled->is_judged;
    passage->address = dialled->address;
    if (!passage_is_allowed(passage, &refusal)) { /* a reload came between */
        duplex_close(dialled->server);
        passage_refuse(passage, &refusal);
    } else if (dial_kind_of(passage) == DIAL_TCP) {
        relay_join(passage->relay, dialled->server);
    } else if (dial_kind_of(passage) == DIAL_THEIR_TLS) {
        relay_join_tls(passage->relay, dialled->server);
    } else {
        request_send(passage, dialled);
    }
}

/* The name is checked before it is resolved, since a lookup alone can carry data out. */
static void passage_dial(struct passage *passage)
{
    struct dial_target target = {.endpoint = passage->url.endpoint,
                                 .kind = dial_kind_of(passage),
                                 .is_service = passage->service,
                                 .reach = &passage->passages->reach};
    struct error err;

    if (passage_is_allowed(passage, &err))
        passage->dial = dial_start(passage->passages->dialler, &target, dial_ended, passage, &err);
    if (!passage->dial)
        passage_refuse(passage, &err);
}

static void request_received(struct head *request, void *arg)
{
    struct passage *passage = arg;
    struct error err;
    struct url url;

    if (passage->service ? !service_request_make(request, passage->service, &url, &err)
                         : !proxy_request_read(request, &url, &err)) {
        passage_refuse(passage, &err);
        return;
    }
    passage->url = url;
    passage_dial(passage);
}

static bool hello_received(const char *name, const struct error *err, void *arg)
{
    struct passage *passage = arg;
    const char *host = passage->url.endpoint.host;
    struct address address;
    struct error mismatch;

    if (!err && (equal(name, host) || (!*name && address_parse(host, &address))))
        return true;
    error_set(&mismatch, ERR_FORBIDDEN, "its TLS hello asks for %s, and must ask for that host",
              *name ? name : "no name");
    passage_fail(passage, err ? err : &mismatch, "was refused");
    return false;
}

static void response_received(struct head *response, void *arg)
{
    struct passage *passage = arg;
    struct error refusal;

    if (passage->is_proxied && response->status == PROXY_LOGIN_NEEDED) {
        upstream_refusal(response->status, response->reason, &refusal);
        error_prefix(&refusal, "the daemon's upstream proxy");
        passage_fail(passage, &refusal, "failed");
    }
    if (passage->service)
        service_response_adapt(response, passage->service);
}

static void passage_lasted(void *arg)
{
    passage_report(arg, true);
}

void passage_open(struct passages *passages, struct duplex *client, int port,
                  const struct error *refusal)
{
    static const struct relay_handler handler = {request_received, hello_received,
                                                 response_received, passage_lasted, passage_close};
    const struct service *service = reach_service_at(&passages->reach, port);
    struct passage *passage = xcalloc(1, sizeof *passage);

    *passage =
        (struct passage){.passages = passages,
                         .policy = service ? policy_retain(passages->reach.policy) : NULL,
                         .service = service,
                         .url = service ? service->url : (struct url){0},
                         .relay = relay_new(passages->dialler->base, client, 0, &handler, passage)};
    LIST_INSERT_HEAD(&passages->open, passage, link);
    passages->count++;
    if (refusal)
        passage_refuse(passage, refusal);
    else if (speaks_http(passage))
        relay_read_request(passage->relay);
    else
        passage_dial(passage);
}

void passages_review(struct passages *passages)
{
    struct error why;

    for (struct passage *passage = LIST_FIRST(&passages->open), *next; passage; passage = next) {
        next = LIST_NEXT(passage, link);
        if (!*passage->url.endpoint.host || passage->problem.kind ||
            passage_is_allowed(passage, &why))
            continue;
        passage_fail(passage, &why, "was closed when the rules changed");
        passage_close(passage);
    }
}

void passages_drop_abandoned(struct passages *passages)
{
    struct passage *oldest = NULL, *passage;

    LIST_FOREACH(passage, &passages->open, link) {
        if (relay_seems_abandoned(passage->relay))
            oldest = passage;
    }
    if (oldest)
        passage_close(oldest);
}

void passages_close(struct passages *passages)
{
    for (struct passage *passage = LIST_FIRST(&passages->open), *next; passage; passage = next) {
        next = LIST_NEXT(passage, link);
        passage_close(passage);
    }
}
