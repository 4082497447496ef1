#include "manager/sandbox/reply_state.h"

struct save_report reply_save_report(const json_t *reply)
{
    return (struct save_report){.has_processes = json_get_flag(reply, "has_processes"),
                                .problem = json_get_text(reply, "problem", NULL)};
}

static struct loaded_context context_read(const json_t *context, struct arena *arena)
{
    static const char *const fates[VARIABLES_COUNT] = {
        [VARIABLES_KEPT] = "kept", [VARIABLES_ROLLED_BACK] = "older", [VARIABLES_LOST] = "lost"};

    return (struct loaded_context){
        .id = json_get_text(context, "id", ""),
        .variables = name_index(fates, VARIABLES_COUNT, json_get_text(context, "variables", NULL),
                                VARIABLES_LOST),
        .lost_variables = strings_of_json(json_object_get(context, "lost_variables"), arena)};
}

struct load_report reply_load_report(const json_t *reply, struct arena *arena)
{
    const json_t *contexts = json_object_get(reply, "contexts");
    struct load_report report = {
        .notices = strings_of_json(json_object_get(reply, "notices"), arena),
        .contexts = arena_array(arena, json_array_size(contexts), sizeof *report.contexts),
        .context_count = json_array_size(contexts)};

    for (size_t i = 0; i < report.context_count; i++)
        report.contexts[i] = context_read(json_array_get(contexts, i), arena);
    return report;
}
