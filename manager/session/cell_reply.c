#include "manager/session/cell_reply.h"

struct cell_reply *cell_reply_new(const char *id)
{
    struct cell_reply *reply = xcalloc(1, sizeof *reply);

    reply->references = 1;
    copy_text(reply->id.text, sizeof reply->id.text, id);
    return reply;
}

struct cell_reply *cell_reply_retain(struct cell_reply *reply)
{
    reply->references++;
    return reply;
}

void cell_reply_release(struct cell_reply *reply)
{
    if (!reply || --reply->references > 0)
        return;
    free((char *)reply->outputs[0].bytes);
    free((char *)reply->outputs[1].bytes);
    free(reply->results);
    arena_clear(&reply->arena);
    free(reply);
}

/* An array's room is the next power of two, so it need not be kept, and few additions copy. */
static size_t room_for(size_t count)
{
    size_t room = count > 0;

    while (room < count)
        room *= 2;
    return room;
}

static void *array_grow(void *items, size_t count, size_t more, size_t item_size)
{
    size_t room = room_for(count + more);

    return room == room_for(count) ? items : xrealloc(items, room * item_size);
}

void cell_reply_add_output(struct cell_reply *reply, bool is_stderr, struct span text)
{
    struct span *output = &reply->outputs[is_stderr];

    if (text.size == 0)
        return;
    char *bytes = array_grow((char *)output->bytes, output->size, text.size, 1);
    memcpy(bytes + output->size, text.bytes, text.size);
    *output = (struct span){bytes, output->size + text.size};
}

void cell_reply_add_result(struct cell_reply *reply, const struct cell_result *result)
{
    reply->results = array_grow(reply->results, reply->result_count, 1, sizeof *result);
    reply->results[reply->result_count++] = *result;
    arena_hold(&reply->arena, result->bundle);
}

static json_t *output_document(struct span output)
{
    return json_stringn_nocheck(output.size ? output.bytes : "", output.size);
}

static json_t *error_document(const struct outcome *outcome)
{
    const struct exception *error = &outcome->error;

    if (outcome->status == STATUS_OK)
        return json_null();
    return json_pack("{s:o,s:o,s:o}", "name", json_span(error->name), "value",
                     json_span(error->value), "traceback", json_span(error->traceback));
}

json_t *cell_reply_document(const struct cell_reply *reply)
{
    const struct outcome *outcome = &reply->outcome;
    json_t *results = json_array();

    for (size_t i = 0; i < reply->result_count; i++)
        json_array_append(results, reply->results[i].bundle);
    return JSON_OBJECT_OF({
        {"id", json_string(reply->id.text)},
        {"status", json_string(execution_statuses[outcome->status])},
        {"stdout", output_document(reply->outputs[0])},
        {"stderr", output_document(reply->outputs[1])},
        {"results", results},
        {"error", error_document(outcome)},
        {"files", json_strings(outcome->files)},
        {"files_truncated", json_boolean(outcome->files_truncated)},
        {"state_kept", json_boolean(outcome->state_kept)},
        {"variables", json_string(variables_names[outcome->variables])},
        {"lost_variables", json_strings(outcome->lost_variables)},
        {"notices", json_strings(outcome->notices)},
        {"truncated", json_boolean(outcome->truncated)},
        {"duration_ms", json_integer(outcome->duration_ms)},
        {"peak_memory_mb", json_integer(outcome->peak_memory_mb)},
        {"execution_count", json_integer(outcome->execution_count)},
    });
}

static struct outcome outcome_from_document(const json_t *document, struct arena *arena)
{
    const json_t *error = json_object_get(document, "error");
    bool state_kept = json_get_flag(document, "state_kept");

    return (struct outcome){
        .status = name_index(execution_statuses, STATUS_COUNT,
                             json_get_text(document, "status", NULL), STATUS_CRASHED),
        .error = {.name = span_of_json(json_object_get(error, "name")),
                  .value = span_of_json(json_object_get(error, "value")),
                  .traceback = span_of_json(json_object_get(error, "traceback"))},
        .files = strings_of_json(json_object_get(document, "files"), arena),
        .files_truncated = json_get_flag(document, "files_truncated"),
        .state_kept = state_kept,
        .variables =
            name_index(variables_names, VARIABLES_COUNT, json_get_text(document, "variables", NULL),
                       state_kept ? VARIABLES_KEPT : VARIABLES_LOST),
        .lost_variables = strings_of_json(json_object_get(document, "lost_variables"), arena),
        .notices = strings_of_json(json_object_get(document, "notices"), arena),
        .truncated = json_get_flag(document, "truncated"),
        .duration_ms = json_get_integer(document, "duration_ms", 0),
        .peak_memory_mb = json_get_integer(document, "peak_memory_mb", 0),
        .execution_count = json_get_integer(document, "execution_count", 0)};
}

struct cell_reply *cell_reply_from_document(const json_t *document)
{
    struct cell_reply *reply = cell_reply_new(json_get_text(document, "id", ""));
    json_t *bundle;
    size_t index;

    arena_hold(&reply->arena, document);
    cell_reply_add_output(reply, false, span_of_json(json_object_get(document, "stdout")));
    cell_reply_add_output(reply, true, span_of_json(json_object_get(document, "stderr")));
    json_array_foreach(json_object_get(document, "results"), index, bundle) {
        struct cell_result result = reply_bundle(bundle);
        cell_reply_add_result(reply, &result);
    }
    reply->outcome = outcome_from_document(document, &reply->arena);
    return reply;
}
