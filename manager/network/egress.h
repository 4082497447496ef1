/* One sandbox's way out. The sandbox has no network interface: its guest listens on loopback, and
 * we take each connection as a tunnel, at our own pace, and dial for it.
 *
 *   code ─→ 127.0.0.1:3128, or a service's port ─→ guest ══ tunnel ══ passage ─→ dial ─→ server */
#pragma once

#include "manager/network/passage.h"
#include "manager/sandbox/sandbox.h"

struct egress;

/* `box` and `share` must outlive it. */
struct egress *egress_new(struct dialler *dialler, struct sandbox *box, struct share *share,
                          const struct passage_handler *handler, void *arg);

/* Closes its connections, and reports them. Accepts NULL. */
void egress_free(struct egress *egress);

/* Takes `reach`, closes what that does not allow, and takes connections until the sandbox is next
 * detached. Call it after each lease request, which has the guest listen. */
void egress_serve(struct egress *egress, struct reach reach);

/* A new list of the ports for that request. */
json_t *egress_ports(const struct reach *reach);
