/* A WebSocket to the API server: libcurl connects and encrypts, and wslay frames. Debian 12's
 * libcurl has no WebSockets of its own. Once it has opened, it may outlive the api. */
#pragma once

#include "manager/engine/kubernetes/api.h"

struct websocket;

/* These run from the loop. Only `ended` may free it. */
struct websocket_handler {
    void (*received)(const uint8_t *message, size_t size, void *arg);
    /* All that was queued has been sent. */
    void (*drained)(void *arg);
    /* It was refused, closed or cut. Nothing follows. */
    void (*ended)(const struct error *why, void *arg);
};

struct websocket *websocket_open(struct event_base *base, const struct api *api, const char *path,
                                 const char *protocol, const struct websocket_handler *handler,
                                 void *arg);
void websocket_free(struct websocket *socket);

/* After the first message has arrived: queues a binary one, and sends what the connection takes. */
void websocket_send(struct websocket *socket, const uint8_t *message, size_t size);
bool websocket_is_backed_up(const struct websocket *socket);

/* False if nothing has arrived since the last ping. */
bool websocket_ping(struct websocket *socket);
