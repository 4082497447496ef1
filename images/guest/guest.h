/* The guest is PID 1 of a sandbox. It answers the daemon's requests on the channel, and
 * supervises everything that runs user code:
 *
 *   guest ─┬─ keeper ── kernel ── whatever its cells start       one per context
 *          └─ keeper ── command ── whatever it starts            one per command, or a program's
 * case
 *
 * It shares a uid with that code, so it trusts none of it, and it exits only when its lease ends.
 * There is one of everything here, so modules keep their state in statics. */
#pragma once

#include "common/wire/json.h"
#include "common/wire/timer.h"

#define WORKSPACE "/home/user"

extern struct event_base *loop;

/* Calls `ready` whenever the non-blocking `fd` can be read, until watch_close(). */
static inline struct event *watch_open(int fd, event_callback_fn ready, void *arg)
{
    struct event *watch = event_new(loop, fd, EV_READ | EV_PERSIST, ready, arg);

    evutil_make_socket_nonblocking(fd);
    event_add(watch, NULL);
    return watch;
}

/* Frees the event, and returns its descriptor. */
static inline int watch_release(struct event **watch)
{
    int fd = event_get_fd(*watch);

    event_free(*watch);
    *watch = NULL;
    return fd;
}

/* Frees the event and closes its descriptor. Accepts one that is already closed. */
static inline void watch_close(struct event **watch)
{
    if (*watch)
        close(watch_release(watch));
}
