/* "No network but loopback" in a container that has other interfaces, as every pod does.
 *
 * User code cannot make an IP socket. Its filter passes a call for a TCP one to the guest, which
 * answers with a socket that is bound to the loopback device, and only a capability undoes that.
 * UDP and IPv6 are refused, since their bindings can be undone: by disconnecting, and by bind()
 * with a link-local address. If nobody answers, the call fails. */
#pragma once

#include <stdbool.h>

/* Until it has started. */
bool network_guard_is_asked_for(void);

/* Before any user code runs. It does nothing unless it is asked for
 * and needed. False, with errno set, on failure. */
bool network_guard_start(void);

/* Whether this Linux cannot do it, so that user code gets no IP socket at all. */
bool network_guard_lacks_loopback(void);

/* In a new keeper, before it closes the guest's descriptors. After false, with errno set, it must
 * run no user code. */
bool network_guard_enter(void);

/* Keeps a socket of the guest's own to loopback too. False, with errno set, on failure. */
bool network_guard_bind(int fd);
