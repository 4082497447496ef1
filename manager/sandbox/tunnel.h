/* A TCP connection on a sandbox's loopback, carried by one call on its channel. */
#pragma once

#include "manager/sandbox/duplex.h"
#include "manager/sandbox/sandbox.h"

struct tunnel;

/* Runs once, from the loop, unless the tunnel is closed first. `port` is the one in the sandbox.
 * Either way the callee must close it. */
typedef void tunnel_opened_fn(int port, const struct error *err, void *arg);

/* The next connection to one of the ports that the lease has the guest listen on. NULL, with `err`
 * set, while the sandbox is not attached. */
struct tunnel *tunnel_accept(struct sandbox *box, tunnel_opened_fn *opened, void *arg,
                             struct error *err);

/* A connection to a server in the sandbox. It is an ERR_NOT_FOUND if none listens there. */
struct tunnel *tunnel_connect(struct sandbox *box, int port, tunnel_opened_fn *opened, void *arg,
                              struct error *err);

/* Closing this frees the tunnel, which may outlive its sandbox. Until it is open, only do that. */
struct duplex *tunnel_duplex(struct tunnel *tunnel);

/* Counts what it may hold against `share`, until it is closed. False if there is no room. To
 * ask again changes nothing. */
bool tunnel_charge(struct tunnel *tunnel, struct share *share, struct error *err);
