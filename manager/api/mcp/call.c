/* A tool call: finding or starting its sandbox, running the tool, and answering. Whatever goes
 * wrong from here on is a result that the model can read. */
#include "manager/api/mcp/mcp.h"

static void call_free(struct mcp_call *call)
{
    LIST_REMOVE(call, link);
    free(call->news);
    free(call);
}

void mcp_call_finish(struct mcp_call *call, json_t *content, bool is_error)
{
    struct http_request *request = call->request;

    if (call->news)
        json_array_insert_new(content, 0, mcp_text("%s", call->news));
    call_free(call);
    mcp_reply(request, json_pack("{s:o,s:b}", "content", content, "isError", is_error));
}

void mcp_call_fail(struct mcp_call *call, const struct error *err)
{
    struct http_request *request = call->request;

    if (err->kind == ERR_UNAVAILABLE && http_header(request, "Idempotency-Key")) {
        call_free(call); /* such a client will try again by itself */
        http_reply_error(request, err);
    } else {
        mcp_call_finish(call, json_pack("[o]", mcp_text("Error: %s", err->text)), true);
    }
}

static void call_stop(struct mcp_call *call, bool interrupt)
{
    if (call->opening)
        session_opening_cancel(call->opening);
    if (call->operation)
        operation_cancel(call->operation);
    if (call->watch)
        execution_watch_cancel(call->watch, interrupt);
}

/* A client with an MCP session cancels by a message. For any other, leaving is how it does so. */
static void call_abandoned(void *arg)
{
    struct mcp_call *call = arg;

    call_stop(call, !mcp_connection(call->request));
    call_free(call);
}

static void call_cancel_and_answer(struct mcp_call *call)
{
    call_stop(call, true);
    mcp_call_finish(call, json_pack("[o]", mcp_text("The call was cancelled.")), true);
}

void mcp_calls_cancel_waiting(const struct http_request *request)
{
    struct mcp_call *call = LIST_FIRST(&api_of(request)->mcp_calls);

    for (struct mcp_call *next; call; call = next) {
        next = LIST_NEXT(call, link);
        if (call->opening && equal(mcp_connection(call->request), mcp_connection(request)))
            call_cancel_and_answer(call);
    }
}

void mcp_call_cancel(const struct http_request *request, const json_t *id)
{
    struct mcp_call *call;

    LIST_FOREACH(call, &api_of(request)->mcp_calls, link) {
        if (equal(mcp_connection(call->request), mcp_connection(request)) &&
            json_equal(json_object_get(http_json(call->request), "id"), id))
            break;
    }
    if (call && (call->opening || call->operation || call->watch))
        call_cancel_and_answer(call);
}

static void sandbox_opened(struct session *session, const struct error *err, void *arg)
{
    struct mcp_call *call = arg;
    struct error failure;

    call->opening = NULL;
    if (session && !mcp_connection(call->request))
        call->news = xasprintf("Started sandbox %s. Pass that as `sandbox` in later calls to keep "
                               "its variables and files.",
                               session_id(session));
    if (err)
        mcp_call_fail(call, err);
    else if (!call->tool->run(call, session, &failure))
        mcp_call_fail(call, &failure);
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
    scoped_json *notes = json_pack("{s:s*}", "mcp", connection);
    scoped_json *described = ended ? session_describe(ended) : NULL;
    struct session_options options = {.policy = http_query(request, "policy"),
                                      .labels = labels,
                                      .idempotency_key = key,
                                      .door_notes = notes};

    if (ended)
        call->news = xasprintf("The earlier sandbox ended because %s. Its variables and files are "
                               "gone, so make again what you need.",
                               json_get_text(json_object_get(described, "ended"), "message", ""));
    call->opening = session_open(api_of(request)->sessions, api_caller(request), &options,
                                 sandbox_opened, call, err);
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
    if (mcp_connection(request))
        session = mcp_connection_session(request);
    if (session && session_is_live(session, err))
        return call->tool->run(call, session, err);
    if (call->tool->starts_sandbox)
        return sandbox_open(call, session, err);
    if (session)
        return error_set(err, err->kind, "%s with run_python_code or write_file", err->text);
    return error_set(err, ERR_INVALID, "%s; run_python_code and write_file start one",
                     mcp_connection(request) ? "there is no sandbox yet" : "name the `sandbox`");
}

void mcp_call_start(struct http_request *request, const json_t *params)
{
    const struct mcp_tool *tool = mcp_tool_find(json_get_text(params, "name", NULL));
    json_t *arguments = NULL;
    struct error err;

    if (!tool || !field_json(params, "arguments", JSON_OBJECT, &arguments, &err)) {
        mcp_fail(request, 200, RPC_INVALID_PARAMS,
                 tool ? err.text : "there is no tool of that name; tools/list gives them");
        return;
    }
    struct mcp_call *call = xcalloc(1, sizeof *call);
    *call = (struct mcp_call){.request = request, .tool = tool, .arguments = arguments};
    LIST_INSERT_HEAD(&api_of(request)->mcp_calls, call, link);
    http_on_abandoned(request, call_abandoned, call);
    if (!call_begin(call, &err))
        mcp_call_fail(call, &err);
}
