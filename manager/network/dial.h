/* Makes a connection on a sandbox's behalf. The name is resolved once, each address is judged, and
 * only an address that passed is dialled. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>

#include "manager/policy/reach.h"
#include "manager/sandbox/duplex.h"

enum { MOST_OWN_LISTENERS = 2 };

/* What all of a daemon's dialling shares. Set the first two. */
struct dialler {
    struct event_base *base;
    bool proxy_resolves; /* behind an upstream proxy, neither resolve a name nor judge it here */
    struct {
        struct address address;
        int port;
    } listeners[MOST_OWN_LISTENERS];
    size_t listener_count;
    SSL_CTX *tls; /* once it is needed */
};

/* No allowed host may lead to this listening socket. */
void dialler_shield(struct dialler *dialler, int listener);
void dialler_clear(struct dialler *dialler);

enum dial_kind {
    DIAL_TCP,       /* never through an upstream proxy */
    DIAL_HTTP,      /* for one plain request */
    DIAL_THEIR_TLS, /* the sandbox's own */
    DIAL_OUR_TLS,   /* we verify the server */
};

struct dial_target {
    struct endpoint endpoint;
    enum dial_kind kind;
    bool is_service;
    const struct reach *reach; /* it outlives the dial, and is read when an address is judged */
};

struct dialled {
    struct duplex *server; /* the callee's */
    bool is_judged;
    struct address address; /* if so, the target's */
    /* For DIAL_HTTP: the server is an upstream proxy, so give it a whole URL and this, if any. */
    bool is_proxy;
    const char *proxy_authorization;
};

struct dial;

/* Runs once, from the loop; the dial is already gone. An ERR_FORBIDDEN is the policy's refusal. */
typedef void dial_done_fn(const struct dialled *dialled, const struct error *err, void *arg);

/* NULL, with `err` set, if it fails at once. */
struct dial *dial_start(struct dialler *dialler, const struct dial_target *target,
                        dial_done_fn *done, void *arg, struct error *err);
void dial_cancel(struct dial *dial);
