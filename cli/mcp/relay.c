#include "cli/mcp/relay.h"

#include "clients/c/json_file.h"
#include "clients/c/url.h"

enum { RPC_INTERNAL_ERROR = -32603 };

static const struct local_tool {
    const char *name;
    bool reads_data;         /* otherwise it writes to the out folder */
    const char *description; /* NULL keeps the agent's */
} local_tools[] = {
    {"glob_search", true, NULL},
    {"grep_search", true, NULL},
    {"upload_file", true, NULL},
    {"download_file", false,
     "Give the user a file, by copying it from the sandbox to their disk. It never replaces a "
     "file."},
};

static void ignore_text(const char *text, void *arg)
{
}

static void ignore_call(const char *tool, const json_t *arguments, void *arg)
{
}

static void ignore_progress(const char *name, int64_t done, int64_t total, void *arg)
{
}

static void ignore_result(const char *summary, bool failed, void *arg)
{
}

void relay_init(struct relay *relay, struct client *client, const char *policy, const char *session,
                const char *data_folder, const char *out_folder)
{
    static const struct observer nobody = {.on_notice = ignore_text,
                                           .on_waiting = ignore_text,
                                           .on_call = ignore_call,
                                           .on_progress = ignore_progress,
                                           .on_result = ignore_result};

    relay->workspace = (struct workspace){.session.client = client,
                                          .record = workspace_record_new(),
                                          .policy = policy,
                                          .name = session,
                                          .observer = &nobody};
    relay->toolbox = (struct toolbox){.data_folder = data_folder,
                                      .out_folder = out_folder,
                                      .workspace = &relay->workspace,
                                      .observer = &nobody};
}

void relay_close(struct relay *relay)
{
    if (!relay->workspace.name)
        remote_end(&relay->workspace.session);
    remote_detach(&relay->workspace.session);
    workspace_record_free(relay->workspace.record);
}

json_t *relay_error(const json_t *request, int code, const char *message)
{
    return json_pack("{s:s,s:O*,s:{s:i,s:s}}", "jsonrpc", "2.0", "id",
                     json_object_get(request, "id"), "error", "code", code, "message", message);
}

/* NULL in the handshake era. */
static const char *stated_version(const json_t *request)
{
    return json_get_text(json_object_get(json_object_get(request, "params"), "_meta"),
                         "io.modelcontextprotocol/protocolVersion", NULL);
}

static char *header_new(const char *name, const char *value)
{
    return value && http_is_token(value) ? xasprintf("%s: %s", name, value) : NULL;
}

/* The daemon's progress only keeps the connection from falling silent; calls.c sends our own. */
static void event_received(const char *name, const char *data, size_t length, void *arg)
{
    json_t **reply = arg, *message = json_parse(data, length);

    if (json_object_get(message, "id") && !*reply)
        *reply = message;
    else
        json_decref(message);
}

static json_t *daemon_ask(struct client *client, const char *path, const json_t *request)
{
    const char *tool = json_get_text(json_object_get(request, "params"), "name", NULL);
    scoped_free char *version = header_new("MCP-Protocol-Version", stated_version(request));
    scoped_free char *method = header_new("Mcp-Method", json_get_text(request, "method", NULL));
    scoped_free char *name = header_new("Mcp-Name", tool);
    struct idempotency_key key = client_new_idempotency_key();
    json_t *streamed = NULL;
    struct client_call call = {.method = "POST",
                               .path = path,
                               .body = request,
                               .idempotency_key = key.text,
                               .headers = {version, method, name},
                               .takes_refusals = true,
                               .on_event = event_received,
                               .arg = &streamed};
    struct error err;
    json_t *reply = client_send(client, &call, &err);

    if (streamed) {
        json_decref(reply);
        return streamed;
    }
    if (json_object_get(reply, "jsonrpc"))
        return reply;
    json_t *failure = relay_error(request, RPC_INTERNAL_ERROR,
                                  reply ? "the daemon has no /mcp; upgrade it" : err.text);
    json_decref(reply);
    return failure;
}

static const struct local_tool *local_tool_find(const struct relay *relay, const char *name)
{
    for (const struct local_tool *tool = local_tools; tool < local_tools + COUNT_OF(local_tools);
         tool++) {
        if (equal(tool->name, name) &&
            (tool->reads_data ? relay->toolbox.data_folder : relay->toolbox.out_folder))
            return tool;
    }
    return NULL;
}

static void tools_adapt(const struct relay *relay, json_t *tools)
{
    scoped_json *declarations = toolbox_declarations();
    json_t *tool;
    size_t i;

    json_array_foreach(tools, i, tool)
        json_object_del(json_object_get(json_object_get(tool, "inputSchema"), "properties"),
                        "sandbox");
    json_array_foreach(declarations, i, tool) {
        const struct local_tool *local = local_tool_find(relay, json_get_text(tool, "name", NULL));
        if (!local)
            continue;
        json_set_text(tool, "description", local->description);
        json_object_set(tool, "inputSchema", json_object_get(tool, "parameters"));
        json_object_del(tool, "parameters");
        json_array_append(tools, tool);
    }
}

json_t *relay_forward(const struct relay *relay, struct client *client, json_t *request)
{
    scoped_text path = {0};

    /* So that the daemon describes the network of the sandbox that our calls will use. */
    text_add(&path, "/mcp");
    url_add_query(&path, "policy", relay->workspace.policy);
    url_add_query(&path, "session", relay->workspace.name);
    json_t *reply = daemon_ask(client, path.bytes, request);

    if (equal(json_get_text(request, "method", NULL), "tools/list"))
        tools_adapt(relay, json_object_get(json_object_get(reply, "result"), "tools"));
    return reply;
}

static json_t *text_block(const char *text)
{
    return json_pack("{s:s,s:o}", "type", "text", "text", json_text(text, strlen(text)));
}

static json_t *tool_reply(const json_t *request, const char *text, bool failed)
{
    return json_pack("{s:s,s:O,s:{s:[o],s:b,s:s*}}", "jsonrpc", "2.0", "id",
                     json_object_get(request, "id"), "result", "content", text_block(text),
                     "isError", failed, "resultType", stated_version(request) ? "complete" : NULL);
}

static json_t *call_answer(struct relay *relay, json_t *request)
{
    json_t *params = json_object_get(request, "params");
    struct error err;
    struct tool_request call = {.name = json_get_text(params, "name", NULL),
                                .arguments = json_object_get(params, "arguments")};

    if (local_tool_find(relay, call.name)) {
        scoped_arena arena = {0};
        struct tool_answer answer = toolbox_answer(&relay->toolbox, &call, &arena, &err);
        return tool_reply(request, answer.text, answer.failed);
    }
    if (!workspace_ready(&relay->workspace, &err))
        return tool_reply(request, err.text, true);
    if (!json_object_get(params, "arguments") || json_is_null(json_object_get(params, "arguments")))
        json_object_set_new(params, "arguments", json_object());
    json_set_text(json_object_get(params, "arguments"), "sandbox",
                  relay->workspace.session.facts->id);
    if (!json_is_object(json_object_get(params, "_meta")))
        json_object_set_new(params, "_meta", json_object());
    json_set_text(json_object_get(params, "_meta"), "progressToken", "relay");
    return daemon_ask(relay->workspace.session.client, "/mcp?errors=flag", request);
}

json_t *relay_call(struct relay *relay, json_t *request)
{
    json_t *reply = call_answer(relay, request);
    json_t *content = json_object_get(json_object_get(reply, "result"), "content");
    struct text *news = &relay->workspace.record->news;

    if (content && news->length > 0) {
        json_array_insert_new(content, 0, text_block(text_string(news)));
        text_cut(news, 0);
    }
    return reply;
}
