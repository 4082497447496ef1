/* What manager/engine/engine.h promises, as tests that every engine must pass. An engine supplies a
 * rig, which causes faults in its own way: see the test_engine_*.c files. */
#pragma once

#include "manager/engine/engine.h"

enum engine_service { SERVICE_WORKS, SERVICE_GONE, SERVICE_HANGS };

struct engine_rig {
    const char *image; /* one that starts the guest */
    /* Around each test. Tearing down also removes what a failed test left of its instance. */
    void (*set_up)(struct event_base *base);
    void (*tear_down)(const char *instance);
    /* As a new daemon would. The last one has been freed. */
    struct engine *(*open)(void);
    /* Lets the engine and the loop make some progress. */
    void (*turn)(void);

    /* Changes the plan so that its program writes to standard error, and exits with status 1. */
    void (*plan_failure)(struct sandbox_plan *plan);
    /* Changes the plan so that starve() can make its program run out of memory. Optional. */
    void (*plan_starvation)(struct sandbox_plan *plan);
    void (*starve)(const char *name, struct engine_stream *stream);
    /* As an operator would, behind Paddock's back. */
    void (*kill)(const char *name);
    /* Ends every stream, and no container. NULL if nothing stands between the two to be cut. */
    void (*cut_connections)(void);
    void (*set_service)(enum engine_service service);
};

/* For an engine that gives any program of the image the stream as its input. */
void host_plan_failure(struct sandbox_plan *plan);
void host_plan_starvation(struct sandbox_plan *plan);
void host_starve(const char *name, struct engine_stream *stream);

/* Returns how many tests failed. */
int engine_contract_run(const struct engine_rig *rig);
