/* A JSON-RPC message over HTTP: what it says, which era it is of, and how it is answered. */
#include "manager/api/mcp/mcp.h"

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

const char *mcp_handshake_version(const char *wanted)
{
    return handshake_versions[name_index(handshake_versions, COUNT_OF(handshake_versions), wanted,
                                         0)];
}

static bool is_handshake_version(const char *version)
{
    return equal(mcp_handshake_version(version), version);
}

const json_t *mcp_params(const struct http_request *request)
{
    return json_object_get(http_json(request), "params");
}

const json_t *mcp_meta(const struct http_request *request)
{
    return json_object_get(mcp_params(request), "_meta");
}

const char *mcp_method(const struct http_request *request)
{
    return json_get_text(http_json(request), "method", NULL);
}

bool mcp_is_stateless(const struct http_request *request)
{
    const char *version = http_header(request, "MCP-Protocol-Version");

    return !equal(mcp_method(request), "initialize") &&
           (json_object_get(mcp_meta(request), META "protocolVersion") ||
            (version && !is_handshake_version(version)));
}

const char *mcp_connection(const struct http_request *request)
{
    return mcp_is_stateless(request) ? NULL : http_header(request, "Mcp-Session-Id");
}

bool mcp_needs_sandbox_argument(const struct http_request *request)
{
    return !mcp_connection(request) && !http_query(request, "session");
}

bool mcp_flags_errors(const struct http_request *request)
{
    const char *connection = mcp_connection(request);
    enum mcp_errors chosen;
    struct error refused_at_admission;

    mcp_errors_parse("errors", http_query(request, "errors"), &chosen, &refused_at_admission);
    if (chosen != MCP_ERRORS_BY_CLIENT)
        return chosen == MCP_ERRORS_FLAG;
    return connection ? *connection != TEXT_ERRORS_MARK
                      : mcp_errors_of_client(mcp_params(request)) != MCP_ERRORS_TEXT;
}

json_t *mcp_server_describe(void)
{
    return json_pack("{s:s,s:s}", "name", "paddock", "version", PADDOCK_VERSION);
}

void mcp_notify(struct http_request *request, json_t *notification)
{
    static const struct http_stream events = {.content_type = "text/event-stream", .length = -1};
    static const char head[] = "event: message\ndata: ";

    if (!http_stream_has_begun(request))
        http_stream_begin(request, 200, &events);
    http_stream_write(request, head, strlen(head));
    http_stream_write_json(request, notification);
    http_stream_write(request, "\n\n", 2);
    json_decref(notification);
}

/* Takes `outcome`. */
static void message_send(struct http_request *request, int status, const char *kind,
                         json_t *outcome)
{
    json_t *id = json_object_get(http_json(request), "id");
    json_t *message =
        json_pack("{s:s,s:O*,s:o}", "jsonrpc", "2.0", "id",
                  json_is_string(id) || json_is_number(id) ? id : NULL, kind, outcome);

    if (http_stream_has_begun(request)) {
        mcp_notify(request, message);
        http_stream_end(request, true);
    } else {
        http_reply_json(request, status, message);
    }
}

void mcp_reply(struct http_request *request, json_t *result)
{
    if (mcp_is_stateless(request))
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", mcp_server_describe()));
    message_send(request, 200, "result", result);
}

void mcp_reply_error(struct http_request *request, int status, json_t *error)
{
    message_send(request, status, "error", error);
}

void mcp_fail(struct http_request *request, int status, int code, const char *message)
{
    mcp_reply_error(
        request, status,
        json_pack("{s:i,s:o}", "code", code, "message", json_span(span_of_text(message))));
}
