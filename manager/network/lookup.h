/* A name's addresses, from /etc/hosts or the DNS servers in /etc/resolv.conf. Each lookup stands
 * alone, so a slow one delays no other, and can be given up at once. */
#pragma once

#include <event2/event.h>

#include "manager/policy/addresses.h"

enum { MOST_ADDRESSES = 16 };

struct addresses {
    struct address items[MOST_ADDRESSES]; /* the best first */
    size_t count;
};

struct lookup;

/* Runs once, from the loop; the lookup is already gone. Without `err`, there is an address. */
typedef void lookup_done_fn(const struct addresses *found, const struct error *err, void *arg);

/* `host` may be an address. */
struct lookup *lookup_start(struct event_base *base, const char *host, lookup_done_fn *done,
                            void *arg);
void lookup_cancel(struct lookup *lookup);
