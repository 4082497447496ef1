/* Passes a descriptor on to a running cell as its standard input, from a thread of its own. Nothing
 * is read from the descriptor until the cell's code reads. */
#pragma once

#include "clients/c/remote.h"

struct input_relay;

/* Whether there may be anything to pass on: it is a file, or a pipe that has not ended empty. */
bool input_is_worth_offering(int fd);

/* Borrows the session until it is stopped. */
struct input_relay *input_relay_start(const struct remote_session *session, const char *execution,
                                      int fd);

/* Call it once the cell has ended. False if the cell was given less than it asked for. Frees the
 * relay, and accepts NULL. */
bool input_relay_stop(struct input_relay *relay, struct error *err);
