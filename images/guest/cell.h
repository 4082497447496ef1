/* One running cell: its deadline, its output and the facts about how it ended.
 *
 * A cell does not depend on the stream that brought it. It writes to a journal, which the history
 * keeps for a daemon that comes back. Statuses are string literals, spelled as in the API. */
#pragma once

#include "images/guest/backlog.h"
#include "images/guest/channel.h"
#include "images/guest/kernel.h"

struct cell;

/* Runs once, and may add to `outcome`, which becomes the reply. The cell then frees itself. */
typedef void cell_ending_fn(json_t *outcome, void *arg);

/* `request` is a "cell.run" with its "code". The stream follows the cell, which waits to begin. */
struct cell *cell_new(struct stream *stream, json_t *request, cell_ending_fn *ending, void *arg);

const char *cell_id(const struct cell *cell);

/* Delivers the backlog, and sends the code to a ready kernel. The caller ends the cell before it
 * frees that kernel. Takes `message`, the context's part of what the kernel is told. */
void cell_begin(struct cell *cell, struct kernel *kernel, struct backlog *backlog, json_t *message);
bool cell_has_begun(const struct cell *cell);

/* What its kernel does once it has begun. */
void cell_output(struct cell *cell, enum frame_type type, const char *bytes, size_t size);
bool cell_message(struct cell *cell, enum kernel_message kind, const char *body, size_t size);
void cell_kernel_died(struct cell *cell, const struct child_exit *exit, bool out_of_memory);

/* Interrupts the cell, and kills its kernel if that does not end it soon. During a pause, that
 * waits for the resume. */
void cell_stop(struct cell *cell, const char *status);

/* Ends the cell at once, because its kernel is gone or never came. */
void cell_abandon(struct cell *cell, const char *status, const char *cause);
