#include "manager/session/cell_io.h"

#include "manager/session/operation_spec.h"

static void page_deliver(const struct receiver *to, struct answer *answer, const struct error *err)
{
    struct cell_files page = reply_cell_files(answer->reply, answer->events, &answer->arena);

    to->cell_files(err ? NULL : &page, err, to->arg);
}

struct operation *cell_list_files(const struct cell_selector *which, const char *after,
                                  cell_files_fn *done, void *arg, struct error *err)
{
    struct operation_spec spec = {.request =
                                      json_pack("{s:s,s:s,s:s}", "op", "cell.files", "cell",
                                                which->execution, "after", after ? after : ""),
                                  .to = {.cell_files = done, .arg = arg},
                                  .deliver = page_deliver};

    return operation_start(which->session, which->caller, &spec, err);
}

static void demand_deliver(const struct receiver *to, struct answer *answer,
                           const struct error *err)
{
    to->input_wanted(reply_input_is_wanted(answer->reply), err, to->arg);
}

struct operation *cell_await_read(const struct cell_selector *which, input_wanted_fn *done,
                                  void *arg, struct error *err)
{
    struct operation_spec spec = {
        .request = json_pack("{s:s,s:s}", "op", "cell.await_read", "cell", which->execution),
        .quiet_ms = -1,
        .to = {.input_wanted = done, .arg = arg},
        .deliver = demand_deliver};

    return operation_start(which->session, which->caller, &spec, err);
}

struct operation *cell_give_input(const struct cell_selector *which, int64_t offset,
                                  bool close_after, operation_done_fn *done, void *arg,
                                  struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s,s:s,s:I,s:b}", "op", "cell.input",
                                                       "cell", which->execution, "offset",
                                                       (json_int_t)offset, "close", close_after),
                                  .detail = json_object(),
                                  .quiet_ms = -1,
                                  .is_transfer = true,
                                  .to = {.done = done, .arg = arg}};

    return operation_start(which->session, which->caller, &spec, err);
}
