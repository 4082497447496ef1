#include "manager/session/cell_io.h"

#include "manager/session/outcome.h"

static json_t *page_interpret(json_t *reply, const struct gathered outputs[2], struct error *err)
{
    json_t *paths = json_array();
    const json_t *event;
    size_t index;

    json_array_foreach(json_object_get(reply, "events"), index, event) {
        if (outcome_path_is_valid(json_object_get(event, "path")))
            json_array_append(paths, json_object_get(event, "path"));
    }
    return json_pack("{s:o,s:b,s:b}", "files", paths, "has_more", json_get_flag(reply, "more"),
                     "truncated", json_get_flag(reply, "truncated"));
}

struct operation *cell_list_files(const struct cell_selector *which, const char *after,
                                  const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = {.request =
                                      json_pack("{s:s,s:s,s:s}", "op", "cell.files", "cell",
                                                which->execution, "after", after ? after : ""),
                                  .interpret = page_interpret};

    return operation_start(which->session, which->caller, &spec, handler, arg, err);
}

static json_t *demand_interpret(json_t *reply, const struct gathered outputs[2], struct error *err)
{
    return json_pack("{s:b}", "wanted", json_get_flag(reply, "wanted"));
}

struct operation *cell_await_read(const struct cell_selector *which,
                                  const struct call_handler *handler, void *arg, struct error *err)
{
    struct operation_spec spec = {
        .request = json_pack("{s:s,s:s}", "op", "cell.await_read", "cell", which->execution),
        .quiet_ms = -1,
        .interpret = demand_interpret};

    return operation_start(which->session, which->caller, &spec, handler, arg, err);
}

struct operation *cell_give_input(const struct cell_selector *which, int64_t offset,
                                  bool close_after, const struct call_handler *handler, void *arg,
                                  struct error *err)
{
    struct operation_spec spec = {.request = json_pack("{s:s,s:s,s:I,s:b}", "op", "cell.input",
                                                       "cell", which->execution, "offset",
                                                       (json_int_t)offset, "close", close_after),
                                  .detail = json_object(),
                                  .quiet_ms = -1,
                                  .is_transfer = true};

    return operation_start(which->session, which->caller, &spec, handler, arg, err);
}
