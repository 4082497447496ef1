/* What an execution's own reply has no room for: its input, and a long list of its files. */
#pragma once

#include "manager/session/operation.h"

struct cell_selector {
    struct session *session;
    const struct caller *caller;
    const char *execution;
};

/* For the newest execution with files_truncated: the files changed since it began whose paths sort
 * after `after`, which may be NULL. The reply is {files, has_more, truncated}, well formed. */
struct operation *cell_list_files(const struct cell_selector *which, const char *after,
                                  const struct call_handler *handler, void *arg, struct error *err);

/* For a running cell that accepts input. The reply is {wanted}, well formed: true once the code
 * reads its standard input, or false once the cell has ended. */
struct operation *cell_await_read(const struct cell_selector *which,
                                  const struct call_handler *handler, void *arg, struct error *err);

/* Write to the operation, then end it. `offset` is where these bytes lie in the whole input, so a
 * retry repeats nothing. With `close_after`, the code then reads end of file. */
struct operation *cell_give_input(const struct cell_selector *which, int64_t offset,
                                  bool close_after, const struct call_handler *handler, void *arg,
                                  struct error *err);
