/* What an execution's own reply has no room for: its input, and a long list of its files. */
#pragma once

#include "manager/session/operation.h"

struct cell_selector {
    struct session *session;
    const struct caller *caller;
    const char *execution;
};

typedef void cell_files_fn(const struct cell_files *page, const struct error *err, void *arg);
typedef void input_wanted_fn(bool is_wanted, const struct error *err, void *arg);

/* For the newest execution with files_truncated: the files changed since it began whose paths sort
 * after `after`, which may be NULL. */
struct operation *cell_list_files(const struct cell_selector *which, const char *after,
                                  cell_files_fn *done, void *arg, struct error *err);

/* For a running cell that accepts input. It gives true once the code reads its standard input, or
 * false once the cell has ended. */
struct operation *cell_await_read(const struct cell_selector *which, input_wanted_fn *done,
                                  void *arg, struct error *err);

/* Write to the operation, then end it. `offset` is where these bytes lie in the whole input, so a
 * retry repeats nothing. With `close_after`, the code then reads end of file. */
struct operation *cell_give_input(const struct cell_selector *which, int64_t offset,
                                  bool close_after, operation_done_fn *done, void *arg,
                                  struct error *err);
