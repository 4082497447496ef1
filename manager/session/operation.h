/* A request to a session's sandbox that is not a cell. files.h, processes.h, contexts.h and their
 * like start them; each returns NULL, with `err` set, if it is refused at once. While one lasts,
 * its session is not idle, and one that is asleep wakes for it.
 *
 * Callbacks run from the loop, and what they are given lasts only until they return. Any of them
 * may cancel the operation. `done` runs once, unless it is cancelled; the operation is already
 * gone, and its result is NULL when `err` is set. */
#pragma once

#include "manager/sandbox/reply_cell.h"
#include "manager/session/session.h"

struct operation;

typedef void operation_done_fn(const struct error *err, void *arg);
typedef void operation_output_fn(bool is_stderr, const char *bytes, size_t size, void *arg);

/* For one that only takes bytes. */
struct input_handler {
    void (*drained)(void *arg); /* optional */
    operation_done_fn *done;    /* optional */
};

/* Queues the bytes. False means that some wait for room: write no more until `drained` runs. */
bool operation_write(struct operation *operation, const void *bytes, size_t size);

/* Ends the input, after all that is queued. */
void operation_end(struct operation *operation);

/* Output comes only as fast as this says that it was passed on. */
void operation_grant(struct operation *operation, size_t size);

/* No callback will run. */
void operation_cancel(struct operation *operation);
