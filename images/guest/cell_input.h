/* The standard input of a cell whose caller has some to offer.
 *
 * It is a plain pipe, so libraries and child processes read it as they would a script's. The caller
 * must not take anything from its own input until the cell asks, so it waits here until some thread
 * blocks in a read of the pipe. */
#pragma once

#include "images/guest/guest.h"

struct cell_input;

/* `cell` is borrowed until the input is freed. */
struct cell_input *cell_input_new(const char *cell);

/* Call this once the kernel has made the pipe its descriptor 0, and before it reads. */
void cell_input_connect(struct cell_input *input, pid_t kernel);

/* Answers all who wait. Accepts NULL. */
void cell_input_free(struct cell_input *input);
