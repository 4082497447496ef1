/* The daemon's description of a session, read once. */
#pragma once

#include "common/values.h"

struct session_limits {
    int64_t memory_bytes, workspace_bytes, execution_ms;
    double cpus;
};

struct session_facts {
    const char *id, *policy;
    struct session_limits limits;
    struct strings languages; /* the default first; none from a daemon that runs only Python */
    struct strings datasets;
    bool restricts_imports;
    struct strings allowed_imports;
    bool has_ended, ran_out_of_memory;
    const char *end_message;
    const json_t *document; /* as it came, to pass on */
    struct arena arena;
};

/* Keeps a reference to `document`. */
struct session_facts *session_facts_read(const json_t *document);

void session_facts_release(struct session_facts **facts);
#define scoped_session_facts __attribute__((cleanup(session_facts_release))) struct session_facts

/* The "limits" of a session or of a policy. */
struct session_limits session_limits_read(const json_t *holder);
