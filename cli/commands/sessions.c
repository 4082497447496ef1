#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"

static json_t *sessions_fetch(const struct invocation *call, struct error *err)
{
    scoped_json *sessions = json_array(), *page = NULL;
    size_t limit = (size_t)option_count(call, "limit", INT32_MAX);

    do {
        scoped_text path = {0};
        text_add(&path, "/api/v1/sessions");
        url_add_query(&path, "state", option_flag(call, "all") ? "all" : "live");
        url_add_query(&path, "tenant", option_text(call, "tenant"));
        url_add_query(&path, "cursor", json_get_text(page, "next_cursor", NULL));
        json_decref(page);
        page = client_get(call->client, path.bytes, err);
        if (!page)
            return NULL;
        json_array_extend(sessions, json_object_get(page, "sessions"));
    } while (json_get_text(page, "next_cursor", NULL) && json_array_size(sessions) < limit);

    while (json_array_size(sessions) > limit)
        json_array_remove(sessions, json_array_size(sessions) - 1);
    return json_pack("{s:O}", "sessions", sessions);
}

/* For the eye, "expires_at" becomes the time at which it ends if nothing more happens. */
static void expiry_heed_idle_limit(json_t *session)
{
    json_t *idle_end = json_object_get(session, "idle_expires_at");

    if (json_is_string(idle_end) &&
        strcmp(json_string_value(idle_end), json_get_text(session, "expires_at", "")) < 0)
        json_object_set(session, "expires_at", idle_end);
}

static bool sessions_list(struct invocation *call, struct error *err)
{
    struct column columns[] = {{"SESSION", "id", CELL_TEXT},
                               {"NAME", "name", CELL_TEXT},
                               {"USER", "user", CELL_TEXT},
                               {"TENANT", "tenant", CELL_TEXT},
                               {"POLICY", "policy", CELL_TEXT},
                               {"STATE", "state", CELL_TEXT},
                               {"STARTED", "created_at", CELL_TIME},
                               {"EXPIRES", "expires_at", CELL_TIME},
                               {"ENDED BY", "ended.reason", CELL_TEXT},
                               {0}};
    scoped_json *reply = sessions_fetch(call, err);
    json_t *session;
    size_t index;

    if (!option_flag(call, "json")) {
        json_array_foreach(json_object_get(reply, "sessions"), index, session)
            expiry_heed_idle_limit(session);
    }
    if (!option_flag(call, "all"))
        columns[COUNT_OF(columns) - 2].title = NULL;
    table_drop_if_empty(columns, "name", json_object_get(reply, "sessions"));
    table_drop_if_empty(columns, "user", json_object_get(reply, "sessions"));
    if (reply)
        table_print_reply(call, reply, "sessions", columns,
                          option_flag(call, "all") ? "No sessions." : "No live sessions.");
    return reply != NULL;
}

static char *session_path(const char *id)
{
    struct text path = {0};

    text_add(&path, "/api/v1/sessions/");
    url_add_segment(&path, id);
    return text_take(&path);
}

static bool sessions_inspect(struct invocation *call, struct error *err)
{
    static const struct column fields[] = {
        {"Session", "id", CELL_TEXT},
        {"Name", "name", CELL_TEXT},
        {"User", "user", CELL_TEXT},
        {"Tenant", "tenant", CELL_TEXT},
        {"Policy", "policy", CELL_TEXT},
        {"State", "state", CELL_TEXT},
        {"Started", "created_at", CELL_TIME},
        {"Expires", "expires_at", CELL_TIME},
        {"Ended", "ended.at", CELL_TIME},
        {"Why", "ended.message", CELL_TEXT},
        {"Labels", "labels", CELL_TEXT},
        LIMIT_COLUMNS,
        {0},
    };
    scoped_free char *path = session_path(call->operands[0]);
    scoped_json *session = client_get(call->client, path, err);

    if (session && option_flag(call, "json")) {
        terminal_json(session);
    } else if (session) {
        expiry_heed_idle_limit(session);
        table_print_record(session, fields);
    }
    return session != NULL;
}

static bool sessions_kill(struct invocation *call, struct error *err)
{
    for (int i = 0; i < call->operand_count; i++) {
        scoped_free char *path = session_path(call->operands[i]);
        if (!client_delete(call->client, path, err) && err->kind != ERR_ENDED)
            return false;
        terminal_print(stdout, STYLE_PLAIN, "Ended %s.\n", call->operands[i]);
    }
    return true;
}

const struct command sessions_list_command = {
    .name = "sessions list",
    .summary = "List your tenant's live sessions, or with an admin key everyone's",
    .uses_daemon = true,
    .options = {{"all", NULL, "Include ended sessions", OPTION_FLAG, 'a'},
                {"tenant", "NAME", "Only this tenant's", OPTION_TEXT, 0},
                {"limit", "N", "At most this many", OPTION_COUNT, 'n'},
                JSON_OPTION},
    .run = sessions_list,
};

const struct command sessions_inspect_command = {
    .name = "sessions inspect",
    .operands = "SESSION",
    .summary = "Show a session's limits, or why it ended",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {JSON_OPTION},
    .run = sessions_inspect,
};

const struct command sessions_kill_command = {
    .name = "sessions kill",
    .operands = "SESSION...",
    .summary = "End sessions and destroy their sandboxes",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .run = sessions_kill,
};
