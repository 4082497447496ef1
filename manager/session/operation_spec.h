/* How this folder's files start an operation: what to ask the guest, and how to turn what it sends
 * into structs for the caller's callbacks. */
#pragma once

#include "manager/session/cell_io.h"
#include "manager/session/contexts.h"
#include "manager/session/processes.h"
#include "manager/session/survey.h"
#include "manager/session/watchers.h"

/* The caller's callbacks. The spec's own functions know which member is set. */
struct receiver {
    union {
        operation_done_fn *done;
        file_entry_fn *entry;
        file_listing_fn *listing;
        file_contents_fn *contents;
        context_fn *context;
        context_list_fn *contexts;
        command_list_fn *commands;
        cell_files_fn *cell_files;
        input_wanted_fn *input_wanted;
        watcher_fn *watcher;
        file_changes_fn *changes;
        description_fn *description;
        thumbnail_fn *thumbnail;
        packages_fn *packages;
        usage_fn *usage;
        const struct download_handler *download;
        const struct upload_handler *upload;
        const struct command_handler *command;
        const struct watch_handler *watch;
    };
    void *arg;
};

/* All that a guest sent, which only sandbox/reply.h may look into. After an error it is empty. */
struct answer {
    json_t *reply;
    const json_t *events;   /* if the spec has no `event` */
    struct span outputs[2]; /* if it has a `gather_limit`; each ends with a NUL */
    struct arena arena;
};

struct operation_spec {
    json_t *request;    /* taken; NULL stands for text that is not UTF-8 */
    const char *action; /* for the audit log; NULL for one that changes and reveals nothing much */
    json_t *detail;     /* taken; or NULL */
    int64_t quiet_ms;   /* how long it may make no progress. 0 is a minute; -1 is for ever */
    bool is_transfer;   /* its bytes count as uploaded or downloaded */

    struct receiver to;
    /* Output goes to the caller, who grants credit for it; or is gathered; or is a violation. */
    operation_output_fn *output;
    bool gathers_output;
    size_t gather_limit;
    void (*drained)(void *arg);                                    /* the caller's; or NULL */
    void (*event)(const struct receiver *to, const json_t *event); /* NULL gathers them */
    /* Optional. It may fail the operation, before that is audited, or replace the reply. */
    bool (*check)(struct answer *answer, struct error *err);
    /* NULL only calls `to.done`, if that is set. */
    void (*deliver)(const struct receiver *to, struct answer *answer, const struct error *err);
};

struct operation *operation_start(struct session *session, const struct caller *caller,
                                  const struct operation_spec *spec, struct error *err);

/* In files.c. It adds the path to `spec.request`, which holds the op and any fields of its own. */
struct operation *file_operation(const struct file_request *file, struct operation_spec spec,
                                 struct error *err);
