/* Finding or starting a tool call's sandbox, and running the tool in it. */
#include "manager/api/mcp/mcp.h"
#include "manager/session/clients.h"

static void sandbox_opened(struct session *session, const struct error *err, void *arg)
{
    struct mcp_call *call = arg;
    struct error failure;

    call->opening = NULL;
    if (session && mcp_needs_sandbox_argument(call->request))
        call->news = xasprintf("Started sandbox %s. Pass that as `sandbox` in later calls to keep "
                               "its variables and files.",
                               session_id(session));
    if (err)
        mcp_call_fail(call, err);
    else if (!call->tool->run(call, session, &failure))
        mcp_call_fail(call, &failure);
}

static bool no_sandbox_yet(const struct http_request *request, struct error *err)
{
    return error_set(err, ERR_INVALID, "%s; run_python_code and write_file start one",
                     mcp_needs_sandbox_argument(request) ? "name the `sandbox`"
                                                         : "there is no sandbox yet");
}

/* `ended` is the connection's earlier session, or NULL. Calls that arrive together derive the same
 * key, so they get one sandbox. */
static bool sandbox_open(struct mcp_call *call, const struct session *ended, struct error *err)
{
    struct http_request *request = call->request;
    const char *connection = mcp_connection(request);
    scoped_free char *key =
        connection ? xasprintf("mcp/%s/%s", connection, ended ? session_id(ended) : "") : NULL;
    scoped_json *labels = json_pack("{s:s}", "client", "mcp");
    struct session_options options = {.policy = http_query(request, "policy"),
                                      .labels = labels,
                                      .idempotency_key = key,
                                      .client = connection};

    if (ended)
        call->news = xasprintf("The earlier sandbox ended because %s. Its variables and files are "
                               "gone, so make again what you need.",
                               session_info(ended).end_message);
    call->opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                                 sandbox_opened, call, err);
    return call->opening != NULL;
}

/* The URL's session, which no connection owns, and which no goodbye ends. */
static bool named_sandbox_open(struct mcp_call *call, struct error *err)
{
    struct http_request *request = call->request;
    struct sessions *sessions = api_of(request)->sessions;
    scoped_json *labels = json_pack("{s:s}", "client", "mcp");
    struct session_options options = {.policy = http_query(request, "policy"),
                                      .name = http_query(request, "session")};

    if (!session_find_named(sessions, api_caller(request), &options)) {
        if (!call->tool->starts_sandbox)
            return no_sandbox_yet(request, err);
        options.labels = labels;
    }
    call->opening =
        session_open(sessions, api_caller(request), &options, sandbox_opened, call, err);
    return call->opening != NULL;
}

static bool arguments_check(const struct mcp_call *call, const char **handle, struct error *err)
{
    const char *names[COUNT_OF(call->tool->parameters) + 2] = {"sandbox"};

    for (size_t i = 0; call->tool->parameters[i].name; i++) {
        const struct mcp_parameter *parameter = &call->tool->parameters[i];
        const json_t *value = json_object_get(call->arguments, parameter->name);
        names[i + 1] = parameter->name;
        if (parameter->is_required && (!value || json_is_null(value)))
            return error_set(err, ERR_INVALID, "give the argument \"%s\": %s", parameter->name,
                             parameter->description);
    }
    return fields_known((json_t *)call->arguments, names, err) &&
           field_string(call->arguments, "sandbox", handle, err);
}

static bool call_begin(struct mcp_call *call, struct error *err)
{
    struct http_request *request = call->request;
    const char *handle = NULL;
    struct session *session = NULL;

    if (!arguments_check(call, &handle, err))
        return false;
    if (handle && *handle) {
        session = session_find(api_of(request)->sessions, api_caller(request), handle, err);
        return session && session_is_live(session, err)
                   ? call->tool->run(call, session, err)
                   : error_set(err, err->kind, "%s by calling run_python_code with no `sandbox`",
                               err->text);
    }
    if (http_query(request, "session"))
        return named_sandbox_open(call, err);
    if (mcp_connection(request))
        session =
            client_session(api_of(request)->sessions, api_caller(request), mcp_connection(request));
    if (session && session_is_live(session, err))
        return call->tool->run(call, session, err);
    if (call->tool->starts_sandbox)
        return sandbox_open(call, session, err);
    if (session)
        return error_set(err, err->kind, "%s with run_python_code or write_file", err->text);
    return no_sandbox_yet(request, err);
}

void mcp_call_start(struct http_request *request)
{
    const json_t *params = mcp_params(request);
    const struct mcp_tool *tool = mcp_tool_find(json_get_text(params, "name", NULL));
    json_t *arguments = NULL;
    struct error err;

    if (!tool || !field_json(params, "arguments", JSON_OBJECT, &arguments, &err)) {
        mcp_fail(request, 200, RPC_INVALID_PARAMS,
                 tool ? err.text : "there is no tool of that name; tools/list gives them");
        return;
    }
    struct mcp_call *call = mcp_call_new(request, tool, arguments);
    if (!call_begin(call, &err))
        mcp_call_fail(call, &err);
}
