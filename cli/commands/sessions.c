#include "cli/lookup.h"
#include "cli/preview.h"
#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/json_file.h"
#include "clients/c/remote.h"

/* For the eye, "expires_at" becomes the time at which it ends if nothing more happens. One with a
 * name does not end then, but "sleeps_at". */
static void expiry_clarify(json_t *session)
{
    json_t *idle_end = json_object_get(session, "idle_expires_at");
    const char *state = json_get_text(session, "state", NULL);

    if (json_is_string(idle_end) &&
        strcmp(json_string_value(idle_end), json_get_text(session, "expires_at", "")) < 0)
        json_object_set(session, "expires_at", idle_end);
    if (json_get_text(session, "name", NULL) && !equal(state, "asleep") && !equal(state, "ended")) {
        json_object_set(session, "sleeps_at", json_object_get(session, "expires_at"));
        json_object_del(session, "expires_at");
    }
}

static json_t *sessions_fetch(const struct invocation *call, struct error *err)
{
    const char *state = option_text(call, "state");
    scoped_json *filters = json_object();

    if (state && option_flag(call, "all")) {
        error_set(err, ERR_INVALID, "choose --all or --state, not both");
        return NULL;
    }
    json_set_text(filters, "state", option_flag(call, "all") ? "all" : state);
    json_set_text(filters, "name", option_text(call, "name"));
    json_set_text(filters, "policy", option_text(call, "policy"));
    return lookup_list(call, SESSIONS, filters, err);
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
                               {"SAVED", "saved_at", CELL_TIME},
                               {"EXPIRES", "expires_at", CELL_TIME},
                               {"ENDED BY", "ended.reason", CELL_TEXT},
                               {0}};
    scoped_json *reply = sessions_fetch(call, err);
    json_t *sessions = json_object_get(reply, "sessions"), *session;
    bool has_state = option_flag(call, "all") || option_text(call, "state");
    size_t index;

    if (!reply)
        return false;
    if (!option_flag(call, "json")) {
        json_array_foreach(sessions, index, session)
            expiry_clarify(session);
    }
    if (!option_flag(call, "all"))
        table_drop_if_empty(columns, "ended.reason", sessions);
    table_drop_if_empty(columns, "name", sessions);
    table_drop_if_empty(columns, "user", sessions);
    table_drop_if_empty(columns, "saved_at", sessions);
    table_print_reply(call, reply, "sessions", columns,
                      has_state ? "No sessions." : "No live sessions.");
    return true;
}

static void services_shorten(json_t *session)
{
    json_t *services = json_object_get(json_object_get(session, "network"), "services"), *service;
    size_t i;

    json_array_foreach(services, i, service)
        json_array_set_new(services, i,
                           json_sprintf("%s at %s", json_get_text(service, "name", ""),
                                        json_get_text(service, "address", "")));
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
        {"Saved", "saved_at", CELL_TIME},
        {"Save problem", "save_problem", CELL_TEXT},
        {"Sleeps", "sleeps_at", CELL_TIME},
        {"Expires", "expires_at", CELL_TIME},
        {"Ended", "ended.at", CELL_TIME},
        {"Why", "ended.message", CELL_TEXT},
        {"Labels", "labels", CELL_TEXT},
        LIMIT_COLUMNS,
        {"Hosts", "network.allow", CELL_TEXT},
        {"Services", "network.services", CELL_TEXT},
        {"Package index", "network.index", CELL_TEXT},
        {"Previews", "network.previews", CELL_TEXT},
        {0},
    };
    scoped_json *found = lookup_one(call, SESSIONS, call->operands[0], err);
    /* A name is found in a list, which leaves out the network. */
    scoped_json *session =
        found && !json_object_get(found, "network")
            ? remote_request(call->client, "GET", json_get_text(found, "id", ""), NULL, NULL, err)
            : json_incref(found);

    if (session && option_flag(call, "json")) {
        terminal_json(session);
    } else if (session) {
        expiry_clarify(session);
        services_shorten(session);
        table_print_record(session, fields);
    }
    return session != NULL;
}

/* Posts to `route` of each operand's session, and says what it has become. */
static bool sessions_tell(const struct invocation *call, const char *route, const char *outcome,
                          struct error *err)
{
    for (int i = 0; i < call->operand_count; i++) {
        scoped_json *session = lookup_one(call, SESSIONS, call->operands[i], err);
        scoped_json *reply =
            session ? remote_request(call->client, "POST", json_get_text(session, "id", ""), route,
                                     NULL, err)
                    : NULL;
        if (!reply)
            return false;
        scoped_free char *label = lookup_label(session);
        terminal_print(stdout, STYLE_PLAIN, "%s is %s.\n", label, outcome);
    }
    return true;
}

static bool sessions_sleep(struct invocation *call, struct error *err)
{
    return sessions_tell(call, "sleep", "asleep", err);
}

static bool sessions_wake(struct invocation *call, struct error *err)
{
    return sessions_tell(call, "resume", "awake", err);
}

static bool sessions_fork(struct invocation *call, struct error *err)
{
    int64_t ttl_s = 0;

    if (!option_seconds(call, "ttl", &ttl_s, err))
        return false;
    scoped_json *request = JSON_OBJECT_OF({
        {"count", json_integer(option_count(call, "count", 1))},
        {"ttl_s", ttl_s ? json_integer(ttl_s) : NULL},
    });
    scoped_json *session = lookup_one(call, SESSIONS, call->operands[0], err);
    scoped_json *reply =
        session ? remote_request(call->client, "POST", json_get_text(session, "id", ""), "fork",
                                 request, err)
                : NULL;
    const json_t *copy;
    size_t i;

    if (reply && option_flag(call, "json")) {
        terminal_json(reply);
        return true;
    }
    json_array_foreach(json_object_get(reply, "sessions"), i, copy)
        terminal_print(stdout, STYLE_PLAIN, "%s\n", json_get_text(copy, "id", ""));
    return reply != NULL;
}

static bool previews_revoke(const struct invocation *call, struct error *err)
{
    if (call->operand_count > 1 || option_flag(call, "public") || option_text(call, "ttl") ||
        option_flag(call, "json"))
        return error_set(err, ERR_INVALID,
                         "--revoke ends all of a session's previews, so leave out PORT, --public, "
                         "--ttl and --json");
    scoped_json *session = lookup_one(call, SESSIONS, call->operands[0], err);
    if (!session || !preview_revoke_all(call->client, session, err))
        return false;
    scoped_free char *label = lookup_label(session);
    terminal_print(stdout, STYLE_PLAIN, "Revoked every preview of %s.\n", label);
    return true;
}

static bool sessions_preview(struct invocation *call, struct error *err)
{
    if (option_flag(call, "revoke"))
        return previews_revoke(call, err);
    if (call->operand_count < 2)
        return error_set(err, ERR_INVALID, "give the PORT of the session's server, or --revoke");
    struct preview_wish wish = {.port = call->operands[1],
                                .is_public = option_flag(call, "public")};
    if (!option_seconds(call, "ttl", &wish.ttl_s, err))
        return false;
    scoped_json *session = lookup_one(call, SESSIONS, call->operands[0], err);
    scoped_json *preview = session ? preview_create(call->client, session, &wish, err) : NULL;

    if (preview && option_flag(call, "json"))
        terminal_json(preview);
    else if (preview)
        preview_print(preview);
    return preview != NULL;
}

static bool sessions_delete(struct invocation *call, struct error *err)
{
    return lookup_delete_operands(call, SESSIONS, "Ended", err);
}

#define BY_NAME_OR_ID "SESSION is a name or an id."

const struct command sessions_list_command = {
    .name = "sessions list",
    .summary = "List your tenant's live sessions, or with an admin key everyone's",
    .example = "agentctl sessions --state asleep --user ada",
    .uses_daemon = true,
    .options = {{"all", NULL, "Include ended sessions", OPTION_FLAG, 'a'},
                {"state", "STATE", "Only those that are running, paused, asleep or ended",
                 OPTION_TEXT, 0},
                {"name", "NAME", "Only those of this name", OPTION_TEXT, 0},
                {"policy", "NAME", "Only those of this policy", OPTION_TEXT, 'p'},
                OWNER_OPTIONS,
                {"limit", "N", "At most this many", OPTION_COUNT, 'n'},
                JSON_OPTION},
    .run = sessions_list,
};

const struct command sessions_inspect_command = {
    .name = "sessions inspect",
    .operands = "SESSION",
    .summary = "Show a session's limits and last save, or why it ended",
    .details = BY_NAME_OR_ID " An ended session has only its id.",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS, JSON_OPTION},
    .run = sessions_inspect,
};

const struct command sessions_sleep_command = {
    .name = "sessions sleep",
    .operands = "SESSION...",
    .summary = "Save sessions and free their sandboxes",
    .details = BY_NAME_OR_ID " A running cell is interrupted. Any use wakes the session again.",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS},
    .run = sessions_sleep,
};

const struct command sessions_wake_command = {
    .name = "sessions wake",
    .operands = "SESSION...",
    .summary = "Let sleeping or paused sessions run again",
    .details = BY_NAME_OR_ID,
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS},
    .run = sessions_wake,
};

const struct command sessions_fork_command = {
    .name = "sessions fork",
    .operands = "SESSION",
    .summary = "Copy a session's files and variables into new sessions, and print their ids",
    .details = BY_NAME_OR_ID " A copy has no name, so it is not saved, and ends when it is idle.",
    .example = "agentctl run --session \"$(agentctl sessions fork work)\" experiment.py",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {{"count", "N", "How many copies (default: 1)", OPTION_COUNT, 'n'},
                {"ttl", "TIME", "End each after this long, such as 2h, and not when it is idle",
                 OPTION_TEXT, 0},
                OWNER_OPTIONS,
                JSON_OPTION},
    .run = sessions_fork,
};

const struct command sessions_preview_command = {
    .name = "sessions preview",
    .operands = "SESSION [PORT]",
    .summary = "Print a URL for a web server in a session, or revoke its URLs",
    .details =
        BY_NAME_OR_ID " `agentctl threads` shows each thread's. Its policy needs network.previews.",
    .example = "xdg-open \"$(agentctl sessions preview work 8501)\"",
    .least_operands = 1,
    .most_operands = 2,
    .uses_daemon = true,
    .options = {{"public", NULL, "Let anyone open it, with no credential in the URL", OPTION_FLAG,
                 0},
                {"ttl", "TIME", "How long it works, such as 8h (default: 1h)", OPTION_TEXT, 0},
                {"revoke", NULL, "End all of the session's previews", OPTION_FLAG, 0},
                OWNER_OPTIONS,
                JSON_OPTION},
    .run = sessions_preview,
};

const struct command sessions_delete_command = {
    .name = "sessions delete",
    .operands = "SESSION...",
    .summary = "End sessions, and destroy their sandboxes and saves",
    .details = BY_NAME_OR_ID " Its checkpoints stay.",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS},
    .run = sessions_delete,
};

const struct command sessions_kill_command = {
    .name = "sessions kill",
    .operands = "SESSION...",
    .summary = "The same as sessions delete",
    .least_operands = 1,
    .most_operands = INT32_MAX,
    .uses_daemon = true,
    .options = {OWNER_OPTIONS},
    .run = sessions_delete,
};
