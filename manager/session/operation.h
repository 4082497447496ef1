/* A request to a session's sandbox that is not a cell. files.h, processes.h and contexts.h start
 * them; each returns NULL, with `err` set, if it is refused at once. While one lasts, its session
 * is not idle.
 *
 * The handler is a call's (sandbox/call.h), with one difference: if it has no `event` callback,
 * events are gathered into the reply's "events". Replies come from the guest, so trust no field. */
#pragma once

#include "manager/session/session.h"

struct operation;

/* As call_write(), call_end(), call_grant() and call_cancel(). */
bool operation_write(struct operation *operation, const void *bytes, size_t size);
void operation_end(struct operation *operation);
void operation_grant(struct operation *operation, size_t size);
void operation_cancel(struct operation *operation);

/* For this folder's own files. */

struct gathered {
    const char *bytes; /* ended by a NUL */
    size_t size;
};

struct operation_spec {
    json_t *request;    /* taken; NULL stands for text that is not UTF-8 */
    const char *action; /* for the audit log; NULL for one that changes and reveals nothing much */
    json_t *detail;     /* taken; or NULL */
    int64_t quiet_ms;   /* how long it may make no progress. 0 is a minute; -1 is for ever */
    bool is_transfer;   /* its bytes count as uploaded or downloaded */
    /* If set, output is gathered, up to `gather_limit`, and this makes the reply from it. */
    json_t *(*interpret)(json_t *reply, const struct gathered outputs[2], struct error *err);
    size_t gather_limit;
};

struct operation *operation_start(struct session *session, const struct caller *caller,
                                  const struct operation_spec *spec,
                                  const struct call_handler *handler, void *arg, struct error *err);
