/* What a session uses, measured when somebody asks. The latest samples are stored with it. */
#pragma once

#include "manager/session/session.h"

struct usage_sample {
    int64_t at_ms;      /* by the wall clock */
    double cpu_percent; /* of what its policy allows */
    int64_t memory_bytes, workspace_bytes;
};

struct usage_history {
    struct usage_sample *samples; /* oldest first */
    size_t count;
};

struct sampling;

/* Adds a sample, unless the session is paused: measuring never wakes it. */
struct sampling *sampling_start(struct session *session, const struct caller *caller,
                                session_done_fn *done, void *arg);

/* The callback will not run. */
void sampling_cancel(struct sampling *sampling);

const struct usage_history *session_usage_history(const struct session *session);
