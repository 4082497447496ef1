/* What a guest says about saving and loading a session, read under the rules in reply.h. */
#pragma once

#include "manager/sandbox/reply_cell.h"

struct save_report {
    bool has_processes;  /* so its files may change with no request */
    const char *problem; /* a sentence on why some variables were not saved; or NULL */
};

struct loaded_context {
    const char *id;
    enum variables variables;
    struct strings lost_variables;
};

struct load_report {
    struct strings notices; /* sentences */
    struct loaded_context *contexts;
    size_t context_count;
};

struct save_report reply_save_report(const json_t *reply);
struct load_report reply_load_report(const json_t *reply, struct arena *arena);
