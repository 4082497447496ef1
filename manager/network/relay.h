/* Carries a client's connection to a server, once its owner has seen what the client wants. It
 * reads no faster than the other side takes, and passes on a half-close.
 *
 *   relay_read_request() ─→ `requested` ─┬→ relay_answer(), relay_refuse()
 *                                        ├→ relay_forward()     one request, or one WebSocket
 *                                        └→ relay_join_tls() ─→ `greeted` ─→ any bytes
 *   relay_join()                                                             any bytes
 *
 * The owner may take its time between these, up to 30 s in all. */
#pragma once

#include <event2/event.h>

#include "manager/network/head.h"
#include "manager/sandbox/duplex.h"

struct relay;

/* These run from the loop. Only `finished` may free the relay, and it must. */
struct relay_handler {
    /* The head is the relay's, and may be changed until it is forwarded. */
    void (*requested)(struct head *request, void *arg);
    /* With the name in the client's TLS hello, or else `err`. False refuses it. */
    bool (*greeted)(const char *name, const struct error *err, void *arg);
    /* Each head of the server's, before the client gets it. */
    void (*responded)(struct head *response, void *arg);
    /* Once, when it has been carrying bytes for a few seconds. */
    void (*lasting)(void *arg);
    void (*finished)(void *arg);
};

/* Takes `client`. Once it is joined, `quiet_ms` with nothing carried ends it; 0 never does. */
struct relay *relay_new(struct event_base *base, struct duplex *client, int64_t quiet_ms,
                        const struct relay_handler *handler, void *arg);

/* Closes both sides. One that has not been ended is reset. */
void relay_free(struct relay *relay);

void relay_read_request(struct relay *relay);
struct head *relay_request(struct relay *relay);

/* These take `server`. Only a proxy gets a `proxy_authorization`, which may be NULL. */
void relay_join(struct relay *relay, struct duplex *server);
void relay_join_tls(struct relay *relay, struct duplex *server);
void relay_forward(struct relay *relay, struct duplex *server, const char *proxy_authorization);

/* A response of our own. The second has the status for `why`, and its text both as the body and
 * as the reason, which is all that most clients show of a proxy's refusal. */
void relay_answer(struct relay *relay, struct head *response, const char *text);
void relay_refuse(struct relay *relay, const struct error *why);

/* Whether the client has ended its side, and all has been quiet for a moment since. Almost always
 * it has gone, which cannot be told from a half-close until the server next writes. */
bool relay_seems_abandoned(const struct relay *relay);

struct relay_totals {
    int64_t to_server, to_client, duration_ms;
    const struct error *problem; /* what it was refused for, here or by its owner; or NULL */
};

struct relay_totals relay_totals(const struct relay *relay);
