#include "manager/sandbox/tunnel.h"

#include "common/wire/frame.h"

enum {
    /* A tunnel's window widens once it has shown that it has much to carry, while that leaves the
     * tenant's tunnels within a third of their budget. */
    BULK_BYTES = 2 * WIRE_TUNNEL_WINDOW,
    WIDE_PARTS = 3,
};

struct tunnel {
    struct duplex duplex;
    struct sandbox *box;      /* good for as long as `call` is */
    struct call *call;        /* NULL once it has failed */
    tunnel_opened_fn *opened; /* NULL once it has run */
    void *arg;
    struct evbuffer *input;
    bool input_has_ended, awaits_credit;
    int64_t carried;
    struct claim claim;
};

static void tunnel_count(struct tunnel *tunnel, size_t size)
{
    tunnel->carried += (int64_t)size;
    if (tunnel->carried < BULK_BYTES || tunnel->claim.bytes != WIRE_TUNNEL_WINDOW ||
        !claim_fits(&tunnel->claim, WIRE_WINDOW, WIDE_PARTS))
        return;
    claim_set(&tunnel->claim, WIRE_WINDOW);
    call_widen(tunnel->call);
    tunnel->duplex.portion = WIRE_WINDOW / 4;
}

static enum duplex_result tunnel_read(struct duplex *duplex, struct evbuffer *into, size_t most)
{
    struct tunnel *tunnel = (struct tunnel *)duplex;
    size_t size = (size_t)evbuffer_remove_buffer(tunnel->input, into, most);

    if (size > 0 && tunnel->call) {
        call_grant(tunnel->call, size);
        tunnel_count(tunnel, size);
    }
    if (size > 0)
        return DUPLEX_DONE;
    if (tunnel->input_has_ended)
        return DUPLEX_ENDED;
    return tunnel->call ? DUPLEX_WAIT : DUPLEX_BROKEN;
}

static enum duplex_result tunnel_write(struct duplex *duplex, struct evbuffer *from)
{
    struct tunnel *tunnel = (struct tunnel *)duplex;
    size_t size = evbuffer_get_length(from);

    if (!tunnel->call)
        return DUPLEX_BROKEN;
    if (tunnel->awaits_credit)
        return DUPLEX_WAIT;
    tunnel_count(tunnel, size);
    tunnel->awaits_credit = !call_write(tunnel->call, evbuffer_pullup(from, -1), size);
    evbuffer_drain(from, size);
    return DUPLEX_DONE;
}

static enum duplex_result tunnel_end(struct duplex *duplex)
{
    struct tunnel *tunnel = (struct tunnel *)duplex;

    if (!tunnel->call)
        return DUPLEX_BROKEN;
    if (tunnel->awaits_credit)
        return DUPLEX_WAIT;
    call_end(tunnel->call);
    return DUPLEX_DONE;
}

static void tunnel_close(struct duplex *duplex)
{
    struct tunnel *tunnel = (struct tunnel *)duplex;

    if (tunnel->call)
        call_cancel(tunnel->call);
    claim_set(&tunnel->claim, 0);
    evbuffer_free(tunnel->input);
    free(tunnel);
}

static void tunnel_tell(struct tunnel *tunnel, int port, const struct error *err)
{
    tunnel_opened_fn *opened = tunnel->opened;

    tunnel->opened = NULL;
    if (opened)
        opened(port, err, tunnel->arg);
    else if (tunnel->duplex.ready)
        tunnel->duplex.ready(tunnel->duplex.arg);
}

static void output_received(bool is_stderr, const char *bytes, size_t size, void *arg)
{
    struct tunnel *tunnel = arg;

    if (tunnel->opened || tunnel->input_has_ended) {
        sandbox_condemn(tunnel->box, "it sent data on a connection that was not open");
        return;
    }
    evbuffer_add(tunnel->input, bytes, size);
    tunnel_tell(tunnel, 0, NULL);
}

/* The first event is {port}, and the only other is {end}. */
static void event_received(json_t *event, void *arg)
{
    struct tunnel *tunnel = arg;
    int64_t port = json_get_integer(event, "port", 0);

    if (tunnel->opened ? port < 1 || port > LAST_PORT : !json_get_flag(event, "end")) {
        sandbox_condemn(tunnel->box, "it sent a malformed event");
        return;
    }
    tunnel->input_has_ended = !tunnel->opened;
    tunnel_tell(tunnel, (int)port, NULL);
}

static void credit_received(void *arg)
{
    struct tunnel *tunnel = arg;

    tunnel->awaits_credit = false;
    tunnel_tell(tunnel, 0, NULL);
}

static void call_finished(json_t *reply, const struct error *err, void *arg)
{
    struct tunnel *tunnel = arg;
    struct error why = {.kind = ERR_UNAVAILABLE, .text = "the sandbox closed the connection"};

    tunnel->call = NULL;
    copy_text(tunnel->duplex.problem, sizeof tunnel->duplex.problem, (err ? err : &why)->text);
    tunnel_tell(tunnel, 0, err ? err : &why);
}

static struct tunnel *tunnel_new(struct sandbox *box, json_t *request, tunnel_opened_fn *opened,
                                 void *arg, struct error *err)
{
    static const struct duplex_ops ops = {tunnel_read, tunnel_write, tunnel_end, tunnel_close};
    static const struct call_handler handler = {.output = output_received,
                                                .event = event_received,
                                                .drained = credit_received,
                                                .done = call_finished,
                                                .grants_credit = true,
                                                .is_tunnel = true};
    struct tunnel *tunnel = xcalloc(1, sizeof *tunnel);

    *tunnel = (struct tunnel){.duplex = {.ops = &ops, .portion = WIRE_TUNNEL_WINDOW / 2},
                              .box = box,
                              .opened = opened,
                              .arg = arg,
                              .input = evbuffer_new()};
    tunnel->call = sandbox_call(box, request, &handler, tunnel, err);
    if (!tunnel->call) {
        tunnel_close(&tunnel->duplex);
        return NULL;
    }
    call_limit_events(tunnel->call, 0);
    return tunnel;
}

struct tunnel *tunnel_accept(struct sandbox *box, tunnel_opened_fn *opened, void *arg,
                             struct error *err)
{
    return tunnel_new(box, json_pack("{s:s}", "op", "net.accept"), opened, arg, err);
}

struct tunnel *tunnel_connect(struct sandbox *box, int port, tunnel_opened_fn *opened, void *arg,
                              struct error *err)
{
    return tunnel_new(box, json_pack("{s:s,s:i}", "op", "net.connect", "port", port), opened, arg,
                      err);
}

struct duplex *tunnel_duplex(struct tunnel *tunnel)
{
    return &tunnel->duplex;
}

bool tunnel_charge(struct tunnel *tunnel, struct share *share, struct error *err)
{
    tunnel->claim.share = share;
    tunnel->claim.stage = STAGE_TUNNEL;
    if (!claim_fits(&tunnel->claim, WIRE_TUNNEL_WINDOW, 1))
        return error_set(err, ERR_LIMIT,
                         "this tenant's sessions, or the daemon's, have too many connections open; "
                         "close some, or try again later");
    claim_set(&tunnel->claim, WIRE_TUNNEL_WINDOW);
    return true;
}
