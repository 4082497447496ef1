#include "clients/c/execution_reply.h"

static const char *const status_names[] = {
    [EXECUTION_OK] = "ok",           [EXECUTION_ERROR] = "error",
    [EXECUTION_TIMEOUT] = "timeout", [EXECUTION_OUT_OF_MEMORY] = "out_of_memory",
    [EXECUTION_CRASHED] = "crashed", [EXECUTION_CANCELLED] = "cancelled",
};

struct execution_end execution_end_read(const json_t *document)
{
    const char *status = json_get_text(document, "status", "");
    const json_t *error = json_object_get(document, "error");

    return (struct execution_end){
        .status = (enum execution_status)name_index(status_names, COUNT_OF(status_names), status,
                                                    EXECUTION_OTHER),
        .status_name = status,
        .has_error = json_is_object(error),
        .error = {.name = span_of_json(json_object_get(error, "name")),
                  .value = span_of_json(json_object_get(error, "value")),
                  .traceback = span_of_json(json_object_get(error, "traceback"))},
        .duration_ms = json_get_integer(document, "duration_ms", 0),
    };
}

static enum execution_variables variables_read(const json_t *document)
{
    static const char *const names[] = {[EXECUTION_KEPT_VARIABLES] = "kept",
                                        [EXECUTION_ROLLED_BACK] = "rolled_back",
                                        [EXECUTION_LOST_VARIABLES] = "lost"};
    bool were_kept = json_get_flag(document, "state_kept"); /* all that an older daemon says */

    return (enum execution_variables)name_index(
        names, COUNT_OF(names), json_get_text(document, "variables", NULL),
        were_kept ? EXECUTION_KEPT_VARIABLES : EXECUTION_LOST_VARIABLES);
}

struct execution_reply *execution_reply_read(json_t *document)
{
    struct execution_reply *reply = xcalloc(1, sizeof *reply);

    *reply = (struct execution_reply){
        .id = json_get_text(document, "id", ""),
        .end = execution_end_read(document),
        .output = span_of_json(json_object_get(document, "stdout")),
        .errors = span_of_json(json_object_get(document, "stderr")),
        .results = json_object_get(document, "results"),
        .files_truncated = json_get_flag(document, "files_truncated"),
        .variables = variables_read(document),
        .truncated = json_get_flag(document, "truncated"),
        .document = document,
    };
    reply->files = strings_of_json(json_object_get(document, "files"), &reply->arena);
    reply->notices = strings_of_json(json_object_get(document, "notices"), &reply->arena);
    arena_hold(&reply->arena, document);
    return reply;
}

void execution_reply_release(struct execution_reply **reply)
{
    if (*reply)
        arena_clear(&(*reply)->arena);
    free(*reply);
    *reply = NULL;
}
