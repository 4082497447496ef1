/* The ports on loopback that the lease has us listen on, and connections to the user's own. */
#pragma once

#include "images/guest/guest.h"

/* Listens on just these, a list of numbers. They stay open between daemons, so a connection waits
 * for the next one, and user code cannot take their place. */
void ports_follow(const json_t *wanted);
