/* The name that a TLS client asks for. A server that is shared by many names goes by this, and not
 * by the one that was dialled. */
#pragma once

#include "manager/network/head.h"
#include "manager/policy/hosts.h"

/* Looks at the start of a connection, and takes nothing. `name` is empty if it gives none. */
enum parse_result client_hello_name(struct evbuffer *input, char name[HOST_SIZE],
                                    struct error *err);
