#include "clients/c/session_facts.h"

struct session_limits session_limits_read(const json_t *holder)
{
    const json_t *limits = json_object_get(holder, "limits");

    return (struct session_limits){
        .memory_bytes = json_get_integer(limits, "memory_bytes", 0),
        .workspace_bytes = json_get_integer(limits, "workspace_bytes", 0),
        .execution_ms = json_get_integer(limits, "execution_ms", 0),
        .cpus = json_number_value(json_object_get(limits, "cpus")),
    };
}

struct session_facts *session_facts_read(const json_t *document)
{
    struct session_facts *facts = xcalloc(1, sizeof *facts);
    const json_t *imports = json_object_get(document, "allowed_imports");
    const json_t *ending = json_object_get(document, "ended");

    arena_hold(&facts->arena, document);
    facts->document = document;
    facts->id = json_get_text(document, "id", "");
    facts->policy = json_get_text(document, "policy", "");
    facts->limits = session_limits_read(document);
    facts->languages = strings_of_json(json_object_get(document, "languages"), &facts->arena);
    facts->datasets = strings_of_json(json_object_get(document, "datasets"), &facts->arena);
    facts->restricts_imports = json_is_array(imports);
    facts->allowed_imports = strings_of_json(imports, &facts->arena);
    facts->has_ended = equal(json_get_text(document, "state", NULL), "ended");
    facts->ran_out_of_memory = equal(json_get_text(ending, "reason", NULL), "out_of_memory");
    facts->end_message = json_get_text(ending, "message", "it ended");
    return facts;
}

void session_facts_release(struct session_facts **facts)
{
    if (*facts)
        arena_clear(&(*facts)->arena);
    free(*facts);
    *facts = NULL;
}
