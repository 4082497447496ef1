/* HTTP over Docker's unix socket. */
#pragma once

#include <event2/event.h>

#include "common/error.h"
#include "common/json.h"

struct transport;

struct transport_request {
    const char *method, *path;
    const json_t *body; /* or NULL */
    int timeout_ms;
    bool upgrade; /* ask to keep the connection as a raw stream */
};

struct transport_reply {
    long status;
    const char *body; /* ended by a NUL */
    int fd;           /* after an upgrade, the connection, which the callee then owns; else -1 */
};

/* Runs once, from the loop. `reply` is NULL when there was none, and `err` says why. */
typedef void transport_done_fn(const struct transport_reply *reply, const struct error *err,
                               void *arg);

struct transport *transport_new(struct event_base *base, const char *socket_path);

/* Fails what is under way. */
void transport_free(struct transport *transport);

void transport_send(struct transport *transport, const struct transport_request *request,
                    transport_done_fn *done, void *arg);
