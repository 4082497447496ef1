/* Ctrl-C as a flag. Every wait in the agent ends soon after it is raised, so that the program can
 * stop a cell or a reply and still free its sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* From now on SIGINT, SIGTERM and SIGHUP raise the flag, and SIGPIPE is ignored. */
void interrupt_catch(void);

void interrupt_raise(void);
bool interrupt_pending(void);

/* Lowers the flag and says whether it was up. */
bool interrupt_take(void);

/* Whether SIGTERM or SIGHUP has ever come: the program should end, not only its present step. */
bool interrupt_is_final(void);

/* False if the flag cut the sleep short. */
bool interrupt_sleep(int64_t ms);
