/* One running cell: its deadline, its output and the facts about how it ended.
 *
 * A cell does not depend on the stream that brought it. It writes to a journal, which the history
 * keeps for a daemon that comes back. When it ends it frees itself and leaves its context idle.
 * Statuses are string literals, spelled as in the API. */
#pragma once

#include "images/guest/kernel.h"

struct cell;

const char *cell_id(const struct cell *cell);

/* What the context passes on from its kernel. */
void cell_begin(struct cell *cell);
void cell_output(struct cell *cell, enum frame_type type, const char *bytes, size_t size);
bool cell_message(struct cell *cell, enum kernel_message kind, const char *body, size_t size);
void cell_kernel_died(struct cell *cell, const struct child_exit *exit, bool out_of_memory);

/* Interrupts the cell, and kills its kernel if that does not end it soon. During a pause, that
 * waits for the resume. */
void cell_stop(struct cell *cell, const char *status);

/* Ends the cell at once, because its kernel is gone or never came. */
void cell_abandon(struct cell *cell, const char *status, const char *cause);
