/* The daemon's description of a session, read once. */
#pragma once

#include "common/values.h"

struct session_limits {
    int64_t memory_bytes, workspace_bytes, execution_ms;
    bool workspace_on_disk;
    double cpus;
};

struct service_facts {
    const char *name, *address;
    bool is_http;
};

/* All zero from a daemon that is too old to open any door. */
struct network_facts {
    const char *summary; /* for a model; NULL if it would only say that there is no network */
    struct strings hosts;
    struct service_facts *services;
    size_t service_count;
    const char *index; /* or NULL */
    bool has_previews;
};

struct session_facts {
    const char *id, *policy;
    const char *name;      /* NULL if it has none, and so is not saved */
    const char *container; /* empty while it is asleep; each wake brings another */
    struct session_limits limits;
    struct strings languages; /* the default first; none from a daemon that runs only Python */
    struct strings datasets;
    bool restricts_imports;
    struct strings allowed_imports;
    struct network_facts network;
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
