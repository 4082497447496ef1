#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"
#include "common/values.h"

#define KEYS_PATH "/api/v1/admin/keys"

/* What sets a key apart, as one column. */
static void kinds_add(json_t *keys)
{
    json_t *key;
    size_t i;

    json_array_foreach(keys, i, key) {
        if (json_get_flag(key, "read_only") || json_get_flag(key, "asserts_users"))
            json_object_set_new(
                key, "kind",
                json_string(json_get_flag(key, "read_only") ? "read-only" : "asserts users"));
    }
}

static bool key_list(struct invocation *call, struct error *err)
{
    struct column columns[] = {{"ID", "id", CELL_TEXT},
                               {"TENANT", "tenant", CELL_TEXT},
                               {"USER", "user", CELL_TEXT},
                               {"KIND", "kind", CELL_TEXT},
                               {"NAME", "name", CELL_TEXT},
                               {"CREATED", "created_at", CELL_TIME},
                               {"EXPIRES", "expires_at", CELL_TIME},
                               {"REVOKED", "revoked_at", CELL_TIME},
                               {0}};
    scoped_json *reply = client_get(call->client, KEYS_PATH, err);

    if (!option_flag(call, "json"))
        kinds_add(json_object_get(reply, "keys"));
    table_drop_if_empty(columns, "user", json_object_get(reply, "keys"));
    table_drop_if_empty(columns, "kind", json_object_get(reply, "keys"));
    if (reply)
        table_print_reply(call, reply, "keys", columns,
                          "No keys yet; `agentctl key create` makes one.");
    return reply != NULL;
}

static bool key_create(struct invocation *call, struct error *err)
{
    const char *tenant = option_text(call, "tenant"), *user = option_text(call, "user");
    int64_t lifetime_s = 0;

    if (!tenant && !option_flag(call, "read-only"))
        return error_set(err, ERR_INVALID, "say whose key it is with --tenant NAME");
    if (!option_seconds(call, "expires", &lifetime_s, err))
        return false;

    scoped_json *request = JSON_OBJECT_OF({
        {"tenant", json_string(tenant)},
        {"user", json_string(user)},
        {"name", json_string(option_text(call, "name"))},
        {"read_only", option_flag(call, "read-only") ? json_true() : NULL},
        {"asserts_users", option_flag(call, "asserts-users") ? json_true() : NULL},
        {"expires_in_s", lifetime_s ? json_integer(lifetime_s) : NULL},
    });
    scoped_json *key = client_post(call->client, KEYS_PATH, request, err);
    if (key && option_flag(call, "json")) {
        terminal_json(key);
    } else if (key) {
        terminal_print(stdout, STYLE_PLAIN, "%s\n", json_get_text(key, "key", ""));
        terminal_print(stderr, STYLE_DIM, "This is key %s of %s%s%s%s. It is not shown again.\n",
                       json_get_text(key, "id", ""), tenant ? "tenant " : "an operator",
                       tenant ? tenant : "", user ? ", for the user " : "", user ? user : "");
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
    .options =
        {{"tenant", "NAME", "Whose key it is", OPTION_TEXT, 0},
         {"user", "NAME", "Limit it to this user's sessions and checkpoints", OPTION_TEXT, 0},
         {"read-only", NULL, "Limit it to lists and reports; with no tenant, everyone's",
          OPTION_FLAG, 0},
         {"asserts-users", NULL, "For Open WebUI, which says who is signed in", OPTION_FLAG, 0},
         {"name", "TEXT", "What it is for", OPTION_TEXT, 0},
         {"expires", "TIME", "How long it lasts, such as 90d (default: for ever)", OPTION_TEXT, 0},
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
