/* A TCP connection on loopback, joined to a stream. Either direction can end before the other. */
#pragma once

#include "images/guest/channel.h"

/* Takes the non-blocking `fd`, and adopts the stream. Its first event is {port}. */
void tunnel_start(struct stream *stream, int fd, int port);
