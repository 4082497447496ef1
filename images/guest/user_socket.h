/* Sockets whose other end user code may hold.
 *
 * It can send descriptors on one, and whoever drops the last copy of a socket with SO_LINGER waits
 * for as long as its sender chose. A plain read() or close() could so stop the guest. */
#pragma once

#include "images/guest/guest.h"

/* Like read(). */
ssize_t user_socket_read(int fd, void *bytes, size_t size);

/* Like close() and watch_close(). */
void user_socket_close(int fd);
void user_socket_watch_close(struct event **watch);
