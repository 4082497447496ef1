/* One end of a connection: a tunnel, a socket, or TLS over one. It behaves as a non-blocking socket
 * does, so each direction ends by itself, and nothing is read until there is somewhere to put it.
 */
#pragma once

#include <event2/buffer.h>

#include "common/error.h"

enum duplex_result {
    DUPLEX_DONE,   /* it moved some bytes, or ended its output */
    DUPLEX_WAIT,   /* `ready` runs when it is worth trying again */
    DUPLEX_ENDED,  /* only from `read`: the peer will send no more */
    DUPLEX_BROKEN, /* `problem` says why */
};

struct duplex;

struct duplex_ops {
    enum duplex_result (*read)(struct duplex *duplex, struct evbuffer *into, size_t most);
    /* Takes what it can from the start of `from`, which is not empty. */
    enum duplex_result (*write)(struct duplex *duplex, struct evbuffer *from);
    /* Tells the peer that no more will come. */
    enum duplex_result (*end)(struct duplex *duplex);
    /* Frees it. After `end`, the peer still gets all that was written; before, it gets a reset. */
    void (*close)(struct duplex *duplex);
};

struct duplex {
    const struct duplex_ops *ops;
    /* Its owner's. It runs from the loop, and may close the duplex. */
    void (*ready)(void *arg);
    void *arg;
    size_t portion; /* the most that is worth writing at once */
    char problem[200];
};

static inline enum duplex_result duplex_read(struct duplex *duplex, struct evbuffer *into,
                                             size_t most)
{
    return duplex->ops->read(duplex, into, most);
}

static inline void duplex_close(struct duplex *duplex)
{
    if (duplex)
        duplex->ops->close(duplex);
}
