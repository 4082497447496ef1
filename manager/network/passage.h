/* One connection from a sandbox, to its proxy or to a service. Only egress.c makes them. */
#pragma once

#include <sys/queue.h>

#include "manager/network/dial.h"
#include "manager/network/report.h"

/* These run from the loop, or from inside a call that closes a passage. Neither may close one. */
struct passage_handler {
    void (*reported)(const struct connection_report *report, void *arg);
    /* A sentence for the model, at once: most clients hide why a proxy refused them. */
    void (*troubled)(const char *sentence, void *arg);
};

/* What one sandbox's passages share. Set the first group. */
struct passages {
    struct dialler *dialler;
    struct reach reach;
    const struct passage_handler *handler;
    void *arg;

    LIST_HEAD(, passage) open;
    size_t count;
};

/* Takes `client`, which came to `port`. With a `refusal`, it only tells the client that. */
void passage_open(struct passages *passages, struct duplex *client, int port,
                  const struct error *refusal);

/* After the reach has changed: closes those that it no longer allows. */
void passages_review(struct passages *passages);

/* Closes the oldest that its client seems to have left, if there is one. */
void passages_drop_abandoned(struct passages *passages);

void passages_close(struct passages *passages);
