/* Docker Engine, through its API on a unix socket. */
#pragma once

#include "manager/engine/engine.h"

extern const struct engine_kind docker_kind;

/* What its `open` gives once it has found the socket. */
struct engine *docker_new(struct event_base *base, const char *socket_path);
