/* Where a daemon connects when it cannot attach to the guest's own input and output. It has the
 * engine run the relay (relay.h) in the container, which connects here.
 *
 * User code shares the relay's uid and can reach this address too. What it cannot have is a parent
 * outside the container, so that is what the guest asks of a caller. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

/* An abstract address: user code could remove a file, but cannot unbind this. */
#define LISTENER_ADDRESS                                                                           \
    ((struct sockaddr_un){.sun_family = AF_UNIX, .sun_path = "\0paddock-guest"})

/* The guest first sends this many random bytes, and the caller sends them back. One more byte from
 * the guest says that the caller is accepted. */
enum { LISTENER_CHALLENGE_SIZE = 16 };

/* Call it before any user code runs. False, with errno set, on failure. */
bool listener_start(void);
