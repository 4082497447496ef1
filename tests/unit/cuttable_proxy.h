/* A proxy in front of an engine's socket, which a rig can cut, stop and hang. There is one. */
#pragma once

#include <sys/socket.h>

#include "tests/unit/engine_contract.h"

struct socket_address {
    struct sockaddr_storage storage;
    socklen_t size;
};

/* It starts as SERVICE_WORKS. Setting SERVICE_GONE frees all that it holds. */
void proxy_start(struct event_base *base, struct socket_address own, struct socket_address engine);

/* For a struct engine_rig. */
void proxy_turn(void);
void proxy_cut_connections(void);
void proxy_set_service(enum engine_service service);
