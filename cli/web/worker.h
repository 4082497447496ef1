/* The process that works on one question of the page. */
#pragma once

#include "cli/command.h"

/* It tells of its work on `fd`, one JSON object to a line: `steps`, how many the thread has saved,
 * with one of `status`, `words`, `output`, `notice` or `error`. It stops if nobody reads. */
_Noreturn void worker_run(struct invocation *call, const char *question, int fd);
