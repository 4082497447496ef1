/* A connected TCP socket as a duplex, bare or under TLS. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>

#include "manager/sandbox/duplex.h"

/* Both take `fd`, which is non-blocking, and the second takes `tls` too. Its handshake happens
 * within the first read or write. */
struct duplex *socket_duplex(struct event_base *base, int fd);
struct duplex *tls_duplex(struct event_base *base, int fd, SSL *tls);
