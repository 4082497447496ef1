/* Putting back what user code can leave behind, other than processes: the contents of every
 * writable mount, and System V IPC objects. */
#pragma once

#include <stdbool.h>

/* Notes the folders and links that the sandbox begins with, before any user code runs. */
void reset_start(void);

/* No process of the user's may be alive. False, with errno set, if something could not be undone.
 */
bool reset_sandbox(void);
