#include "manager/network/egress.h"

#include "common/wire/timer.h"
#include "manager/network/pace.h"
#include "manager/sandbox/tunnel.h"

/* Those that are only being told of a limit are not counted by it, and so have their own. */
enum { RETRY_MS = 1000, MOST_BEING_REFUSED = 32, FULL_POLL_MS = 50 };

struct egress {
    struct passages passages;
    struct sandbox *box;
    struct share *share;
    struct tunnel *next; /* the one that waits for a connection; or NULL */
    struct pace pace;
    struct event *timer;
};

static void accept_next(evutil_socket_t fd, short what, void *arg);

static void accept_failed(struct egress *egress, const struct error *err)
{
    struct error told = *err;

    if (!sandbox_is_attached(egress->box))
        return;
    error_prefix(&told, "The policy's network is not working");
    egress->passages.handler->troubled(told.text, egress->passages.arg);
    if (err->kind != ERR_UNSUPPORTED)
        timer_start(egress->timer, RETRY_MS);
}

static bool has_room_for(struct egress *egress, struct tunnel *tunnel, struct error *err)
{
    if (egress->passages.count >= MOST_CONNECTIONS)
        return error_set(err, ERR_LIMIT, "a session may have %d open at once; close some",
                         MOST_CONNECTIONS);
    return tunnel_charge(tunnel, egress->share, err);
}

static void connection_came(int port, const struct error *err, void *arg)
{
    struct egress *egress = arg;
    struct tunnel *tunnel = egress->next;
    struct error refusal;

    egress->next = NULL;
    if (err) {
        duplex_close(tunnel_duplex(tunnel));
        accept_failed(egress, err);
        return;
    }
    pace_count(&egress->pace);
    if (!has_room_for(egress, tunnel, &refusal))
        passages_drop_abandoned(&egress->passages);
    passage_open(&egress->passages, tunnel_duplex(tunnel), port,
                 has_room_for(egress, tunnel, &refusal) ? NULL : &refusal);
    accept_next(-1, 0, egress);
}

/* Until we ask, connections wait in the sandbox's own backlog. */
static void accept_next(evutil_socket_t fd, short what, void *arg)
{
    struct egress *egress = arg;
    bool is_full = egress->passages.count >= MOST_CONNECTIONS + MOST_BEING_REFUSED;
    int64_t wait_ms = is_full ? FULL_POLL_MS : pace_wait_ms(&egress->pace);
    struct error detached;

    if (egress->next)
        return;
    if (wait_ms > 0)
        timer_start(egress->timer, wait_ms);
    else
        egress->next = tunnel_accept(egress->box, connection_came, egress, &detached);
}

struct egress *egress_new(struct dialler *dialler, struct sandbox *box, struct share *share,
                          const struct passage_handler *handler, void *arg)
{
    struct egress *egress = xcalloc(1, sizeof *egress);

    *egress = (struct egress){.passages = {.dialler = dialler, .handler = handler, .arg = arg},
                              .box = box,
                              .share = share,
                              .timer = evtimer_new(dialler->base, accept_next, egress)};
    return egress;
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    if (egress->next)
        duplex_close(tunnel_duplex(egress->next));
    passages_close(&egress->passages);
    reach_clear(&egress->passages.reach);
    event_free(egress->timer);
    free(egress);
}

void egress_serve(struct egress *egress, struct reach reach)
{
    reach_clear(&egress->passages.reach);
    egress->passages.reach = reach;
    passages_review(&egress->passages);
    accept_next(-1, 0, egress);
}

json_t *egress_ports(const struct reach *reach)
{
    json_t *ports = json_array();

    if (reach_has_proxy(reach))
        json_array_append_new(ports, json_integer(PROXY_PORT));
    for (size_t i = 0; i < reach->service_count; i++)
        json_array_append_new(ports, json_integer(reach->services[i]->local_port));
    return ports;
}
