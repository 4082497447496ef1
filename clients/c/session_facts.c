#include "clients/c/session_facts.h"

struct session_limits session_limits_read(const json_t *holder)
{
    const json_t *limits = json_object_get(holder, "limits");

    return (struct session_limits){
        .memory_bytes = json_get_integer(limits, "memory_bytes", 0),
        .workspace_bytes = json_get_integer(limits, "workspace_bytes", 0),
        .workspace_on_disk = json_get_flag(limits, "workspace_on_disk"),
        .execution_ms = json_get_integer(limits, "execution_ms", 0),
        .cpus = json_number_value(json_object_get(limits, "cpus")),
    };
}

static struct network_facts network_facts_read(const json_t *network, struct arena *arena)
{
    const json_t *services = json_object_get(network, "services");
    const char *summary = json_get_text(network, "summary", NULL);
    struct network_facts facts = {
        .summary = equal(summary, "The sandbox has no network.") ? NULL : summary,
        .hosts = strings_of_json(json_object_get(network, "allow"), arena),
        .services = arena_array(arena, json_array_size(services) + 1, sizeof *facts.services),
        .service_count = json_array_size(services),
        .index = json_get_text(network, "index", NULL),
        .has_previews = json_get_text(network, "previews", NULL) != NULL,
    };

    for (size_t i = 0; i < facts.service_count; i++) {
        const json_t *service = json_array_get(services, i);
        facts.services[i] = (struct service_facts){
            .name = json_get_text(service, "name", ""),
            .address = json_get_text(service, "address", ""),
            .is_http = equal(json_get_text(service, "protocol", NULL), "http")};
    }
    return facts;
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
    facts->name = json_get_text(document, "name", NULL);
    facts->container = json_get_text(document, "container", "");
    facts->limits = session_limits_read(document);
    facts->languages = strings_of_json(json_object_get(document, "languages"), &facts->arena);
    facts->datasets = strings_of_json(json_object_get(document, "datasets"), &facts->arena);
    facts->restricts_imports = json_is_array(imports);
    facts->allowed_imports = strings_of_json(imports, &facts->arena);
    facts->network = network_facts_read(json_object_get(document, "network"), &facts->arena);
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
