#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"
#include "common/units.h"

#define KEYS_PATH "/api/v1/admin/keys"

static bool key_list(struct invocation *call, struct error *err)
{
    static const struct column columns[] = {{"ID", "id", CELL_TEXT},
                                            {"TENANT", "tenant", CELL_TEXT},
                                            {"NAME", "name", CELL_TEXT},
                                            {"CREATED", "created_at", CELL_TIME},
                                            {"EXPIRES", "expires_at", CELL_TIME},
                                            {"REVOKED", "revoked_at", CELL_TIME},
                                            {0}};
    scoped_json *reply = client_get(call->client, KEYS_PATH, err);

    if (reply)
        table_print_reply(call, reply, "keys", columns,
                          "No keys yet; `agentctl key create` makes one.");
    return reply != NULL;
}

static bool key_create(struct invocation *call, struct error *err)
{
    const char *tenant = option_text(call, "tenant"), *expires = option_text(call, "expires");
    int64_t lifetime_ms = 0;

    if (!tenant)
        return error_set(err, ERR_INVALID, "say whose key it is with --tenant NAME");
    if (expires && (!duration_parse(expires, &lifetime_ms) || lifetime_ms < 1000))
        return error_set(err, ERR_INVALID, "--expires takes a time such as 12h or 90d, not \"%s\"",
                         expires);

    scoped_json *request =
        json_pack("{s:s,s:s*,s:o*}", "tenant", tenant, "name", option_text(call, "name"),
                  "expires_in_s", expires ? json_integer(lifetime_ms / 1000) : NULL);
    scoped_json *key = client_post(call->client, KEYS_PATH, request, err);
    if (key && option_flag(call, "json")) {
        terminal_json(key);
    } else if (key) {
        terminal_print(stdout, STYLE_PLAIN, "%s\n", json_get_text(key, "key", ""));
        terminal_print(stderr, STYLE_DIM, "This is key %s of tenant %s. It is not shown again.\n",
                       json_get_text(key, "id", ""), tenant);
    }
    return key != NULL;
}

static bool key_revoke(struct invocation *call, struct error *err)
{
    const char *id = call->operands[0];
    scoped_text path = {0};

    if (starts_with(id, "pdk_") || starts_with(id, "e2b_")) /* a URL may end up in a log */
        return error_set(err, ERR_INVALID,
                         "give the key's id from `agentctl key list`, not the key");
    text_add(&path, KEYS_PATH "/");
    url_add_segment(&path, id);
    if (!client_delete(call->client, path.bytes, err))
        return false;
    terminal_print(stdout, STYLE_PLAIN, "Revoked %s.\n", id);
    return true;
}

const struct command key_list_command = {
    .name = "key list",
    .summary = "List the tenants' keys (admin)",
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = key_list,
};

const struct command key_create_command = {
    .name = "key create",
    .summary = "Make a key for a tenant, and print it once (admin)",
    .example = "agentctl key create --tenant finance --name reporting --expires 90d",
    .uses_daemon = true,
    .options = {{"tenant", "NAME", "Whose key it is", OPTION_TEXT, 0},
                {"name", "TEXT", "What it is for", OPTION_TEXT, 0},
                {"expires", "TIME", "How long it lasts, such as 90d (default: for ever)",
                 OPTION_TEXT, 0},
                JSON_OPTION},
    .run = key_create,
};

const struct command key_revoke_command = {
    .name = "key revoke",
    .operands = "ID",
    .summary = "Stop a key from working, at once (admin)",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .run = key_revoke,
};
