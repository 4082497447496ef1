/* The daemon's real core, in a folder of its own, on the fake engine. A failure aborts. */
#pragma once

#include "manager/session/session.h"
#include "tests/unit/fake_engine.h"

struct fake_daemon {
    char folder[32]; /* its state and its policies */
    int64_t host_memory;
    struct event_base *base;
    struct fake_engine fake;
    struct store *store;
    struct tenants *tenants;
    struct vault *vault;
    struct pool *pool;
    struct sessions *sessions;
    bool pool_stopped;
};

void fake_daemon_init(struct fake_daemon *daemon, int64_t host_memory, uint64_t seed);
void fake_daemon_write(struct fake_daemon *daemon, const char *name, const char *text);

/* These do what manager/main.c does. It can start again after a stop. */
void fake_daemon_start(struct fake_daemon *daemon);
void fake_daemon_reload(struct fake_daemon *daemon);
void fake_daemon_stop(struct fake_daemon *daemon);

/* Answers one engine call, and runs what is ready. */
void fake_daemon_turn(struct fake_daemon *daemon);

/* After its last stop. */
void fake_daemon_clear(struct fake_daemon *daemon);
void fake_daemon_remove_folder(const struct fake_daemon *daemon);
