#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"
#include "common/units.h"

static void pool_print_footnotes(const json_t *reply)
{
    const json_t *engine = json_object_get(reply, "engine"),
                 *memory = json_object_get(reply, "memory");
    const json_t *pool;
    size_t i;

    if (json_get_integer(memory, "budget_bytes", 0) == 0)
        terminal_print(stdout, STYLE_DIM, "\nMemory: %s committed; %s decides what fits.\n",
                       size_text(json_get_integer(memory, "committed_bytes", 0)).text,
                       json_get_text(engine, "name", "the engine"));
    else
        terminal_print(stdout, STYLE_DIM,
                       "\nMemory: %s committed of a budget of %s; the host has %s.\n",
                       size_text(json_get_integer(memory, "committed_bytes", 0)).text,
                       size_text(json_get_integer(memory, "budget_bytes", 0)).text,
                       size_text(json_get_integer(memory, "host_bytes", 0)).text);
    if (json_get_text(engine, "problem", NULL))
        terminal_print(stdout, STYLE_BAD, "%s: %s\n", json_get_text(engine, "name", "The engine"),
                       json_get_text(engine, "problem", ""));
    json_array_foreach(json_object_get(reply, "pools"), i, pool) {
        if (json_get_text(pool, "problem", NULL))
            terminal_print(stdout, STYLE_BAD, "%s: %s\n", json_get_text(pool, "policy", ""),
                           json_get_text(pool, "problem", ""));
    }
}

static bool pool_show(struct invocation *call, struct error *err)
{
    static const struct column columns[] = {
        {"POLICY", "policy", CELL_TEXT},        {"WARM", "warm", CELL_NUMBER},
        {"TARGET", "warm_target", CELL_NUMBER}, {"STARTING", "starting", CELL_NUMBER},
        {"LEASED", "leased", CELL_NUMBER},      {"MAX", "max", CELL_NUMBER},
        {"WAITING", "waiting", CELL_NUMBER},    {"SNAPSHOT", "snapshot.in_use", CELL_TEXT},
        {"IMAGE", "image", CELL_TEXT},          {0}};
    scoped_json *reply = client_get(call->client, "/api/v1/admin/pools", err);

    if (!reply)
        return false;
    table_print_reply(call, reply, "pools", columns, "The daemon has no policies.");
    if (!option_flag(call, "json"))
        pool_print_footnotes(reply);
    return true;
}

static bool pool_drain(struct invocation *call, struct error *err)
{
    scoped_text path = {0};

    text_add(&path, "/api/v1/admin/pools/");
    url_add_segment(&path, call->operands[0]);
    text_add(&path, "/drain");
    scoped_json *reply = client_post(call->client, path.bytes, NULL, err);
    if (reply && option_flag(call, "json"))
        terminal_json(reply);
    else if (reply)
        terminal_print(stdout, STYLE_PLAIN, "Warm sandboxes removed from %s: %lld.\n",
                       call->operands[0], (long long)json_get_integer(reply, "removed", 0));
    return reply != NULL;
}

const struct command pool_show_command = {
    .name = "pool show",
    .summary = "Show each policy's warm and leased sandboxes (admin)",
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = pool_show,
};

const struct command pool_drain_command = {
    .name = "pool drain",
    .operands = "POLICY",
    .summary = "Replace a policy's warm sandboxes with fresh ones (admin)",
    .details = "Live sessions go on. Use it after building a new image under the same name.",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = pool_drain,
};
