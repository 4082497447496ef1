/* The calls under way on one channel. call.h is for those who make them. */
#pragma once

#include <sys/queue.h>

#include "manager/sandbox/call.h"
#include "manager/sandbox/channel.h"

struct calls {
    struct channel *channel;
    TAILQ_HEAD(, call) open;
    size_t count, tunnel_count; /* the second are among the first */
    int64_t windows;            /* their sum */
    uint32_t last_stream;
};

/* There is nothing to free once every call has ended. */
void calls_init(struct calls *calls, struct channel *channel);

/* Takes `request`. NULL if it is larger than a frame. */
struct call *calls_open(struct calls *calls, json_t *request, const struct call_handler *handler,
                        void *arg);

/* Gives a frame to its call, or tells the channel of a violation. */
void calls_deliver(struct calls *calls, const struct frame *frame);

/* Runs every call's `done`, now. */
void calls_fail(struct calls *calls, const struct error *err);
