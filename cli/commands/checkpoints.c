#include "cli/lookup.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/json_file.h"
#include "clients/c/remote.h"

static json_t *checkpoints_fetch(const struct invocation *call, struct error *err)
{
    const char *name_or_id = option_text(call, "session");
    scoped_json *session = name_or_id ? lookup_one(call, SESSIONS, name_or_id, err) : NULL;
    scoped_json *filters = json_object();

    /* Checkpoints outlive their session, and then still have its id. */
    if (name_or_id && !session && err->kind != ERR_NOT_FOUND)
        return NULL;
    json_set_text(filters, "session", json_get_text(session, "id", name_or_id));
    json_set_text(filters, "name", option_text(call, "name"));
    return lookup_list(call, CHECKPOINTS, filters, err);
}

static bool checkpoints_list(struct invocation *call, struct error *err)
{
    struct column columns[] = {{"CHECKPOINT", "id", CELL_TEXT},
                               {"NAME", "name", CELL_TEXT},
                               {"USER", "user", CELL_TEXT},
                               {"TENANT", "tenant", CELL_TEXT},
                               {"POLICY", "policy", CELL_TEXT},
                               {"SIZE", "size_bytes", CELL_SIZE},
                               {"CREATED", "created_at", CELL_TIME},
                               {"EXPIRES", "expires_at", CELL_TIME},
                               {0}};
    scoped_json *reply = checkpoints_fetch(call, err);

    if (!reply)
        return false;
    table_drop_if_empty(columns, "name", json_object_get(reply, "checkpoints"));
    table_drop_if_empty(columns, "user", json_object_get(reply, "checkpoints"));
    table_print_reply(call, reply, "checkpoints", columns,
                      "No checkpoints; `agentctl checkpoints create` makes one.");
    return true;
}

static bool checkpoints_create(struct invocation *call, struct error *err)
{
    scoped_json *request = json_pack("{s:s*}", "name", option_text(call, "name"));
    scoped_json *session = lookup_one(call, SESSIONS, call->operands[0], err);
    scoped_json *checkpoint =
        session ? remote_request(call->client, "POST", json_get_text(session, "id", ""),
                                 "checkpoints", request, err)
                : NULL;

    if (checkpoint && option_flag(call, "json"))
        terminal_json(checkpoint);
    else if (checkpoint)
        terminal_print(stdout, STYLE_PLAIN, "%s\n", json_get_text(checkpoint, "id", ""));
    return checkpoint != NULL;
}

static bool checkpoints_delete(struct invocation *call, struct error *err)
{
    return lookup_delete_operands(call, CHECKPOINTS, "Deleted", err);
}

const struct command checkpoints_list_command = {
    .name = "checkpoints list",
    .summary = "List your tenant's checkpoints, or with an admin key everyone's",
    .uses_daemon = true,
    .options = {{"session", "SESSION", "Only those of the session with this name or id",
                 OPTION_TEXT, 's'},
                {"name", "NAME", "Only those of this name", OPTION_TEXT, 0},
                OWNER_OPTIONS,
                {"limit", "N", "At most this many", OPTION_COUNT, 'n'},
                JSON_OPTION},
    .run = checkpoints_list,
};

const struct command checkpoints_create_command = {
    .name = "checkpoints create",
    .operands = "SESSION",
    .summary = "Store a session's files and variables as they are, and print the id",
    .details = "SESSION is a name or an id. `agentctl run --checkpoint` starts a session from the "
               "checkpoint.",
    .example = "agentctl checkpoints create work --name cleaned",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {{"name", "NAME", "A name, which stands for the newest checkpoint that has it",
                 OPTION_TEXT, 0},
                OWNER_OPTIONS,
                JSON_OPTION},
    .run = checkpoints_create,
};

const struct command checkpoints_delete_command = {
    .name = "checkpoints delete",
    .operands = "CHECKPOINT...",
    .summary = "Delete checkpoints and their data",
    .details = "CHECKPOINT is an id, or a name that only one has.",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS},
    .run = checkpoints_delete,
};
