/* JSON-RPC over HTTP: checking a message for its era, and answering all but tools/call. */
#include "manager/api/mcp/mcp.h"

#define STATELESS_VERSION "2026-07-28"
#define META "io.modelcontextprotocol/"

enum { CACHE_MS = 3600 * 1000 };

/* Newest first. */
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26",
                                                 "2024-11-05"};

static const char instructions[] =
    "Runs Python in a private sandbox with no network. Variables and the files in /home/user last "
    "from call to call. pandas, NumPy, matplotlib and other data libraries are installed, and "
    "charts come back as images. Describe a data file before you read it.";

static bool is_handshake_version(const char *version)
{
    for (size_t i = 0; i < COUNT_OF(handshake_versions); i++) {
        if (equal(version, handshake_versions[i]))
            return true;
    }
    return false;
}

static const json_t *params_of(const struct http_request *request)
{
    return json_object_get(http_json(request), "params");
}

static const json_t *meta_of(const struct http_request *request)
{
    return json_object_get(params_of(request), "_meta");
}

static const char *method_of(const struct http_request *request)
{
    return json_get_text(http_json(request), "method", NULL);
}

static bool is_stateless(const struct http_request *request)
{
    const char *version = http_header(request, "MCP-Protocol-Version");

    return !equal(method_of(request), "initialize") &&
           (json_object_get(meta_of(request), META "protocolVersion") ||
            (version && !is_handshake_version(version)));
}

const char *mcp_connection(const struct http_request *request)
{
    return is_stateless(request) ? NULL : http_header(request, "Mcp-Session-Id");
}

static json_t *server_describe(void)
{
    return json_pack("{s:s,s:s}", "name", "paddock", "version", PADDOCK_VERSION);
}

/* Takes `outcome`. */
static void message_send(struct http_request *request, int status, const char *kind,
                         json_t *outcome)
{
    json_t *id = json_object_get(http_json(request), "id");

    http_reply_json(request, status,
                    json_pack("{s:s,s:O*,s:o}", "jsonrpc", "2.0", "id",
                              json_is_string(id) || json_is_number(id) ? id : NULL, kind, outcome));
}

void mcp_reply(struct http_request *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result, json_pack("{s:s,s:{s:o}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_describe()));
    message_send(request, 200, "result", result);
}

void mcp_fail(struct http_request *request, int status, int code, const char *message)
{
    message_send(
        request, status, "error",
        json_pack("{s:i,s:o}", "code", code, "message", json_text(message, strlen(message))));
}

static void cacheable_reply(struct http_request *request, json_t *result)
{
    if (is_stateless(request))
        json_object_update_new(result,
                               json_pack("{s:i,s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    mcp_reply(request, result);
}

static void initialize(struct http_request *request)
{
    const char *wanted = json_get_text(params_of(request), "protocolVersion", NULL);
    scoped_free char *connection = mcp_connection_new(request);

    http_set_header(request, "Mcp-Session-Id", connection);
    mcp_reply(request, json_pack("{s:s,s:{s:{}},s:o,s:s}", "protocolVersion",
                                 is_handshake_version(wanted) ? wanted : handshake_versions[0],
                                 "capabilities", "tools", "serverInfo", server_describe(),
                                 "instructions", instructions));
}

static void request_answer(struct http_request *request)
{
    const char *method = method_of(request);
    bool stateless = is_stateless(request);

    if (equal(method, "tools/call"))
        mcp_call_start(request, params_of(request));
    else if (equal(method, "tools/list"))
        cacheable_reply(request,
                        json_pack("{s:o}", "tools", mcp_tools_describe(!mcp_connection(request))));
    else if (equal(method, "initialize"))
        initialize(request);
    else if (equal(method, "ping") && !stateless)
        mcp_reply(request, json_object());
    else if (equal(method, "server/discover") && stateless)
        cacheable_reply(request,
                        json_pack("{s:[s],s:{s:{}},s:s}", "supportedVersions", STATELESS_VERSION,
                                  "capabilities", "tools", "instructions", instructions));
    else
        mcp_fail(request, stateless ? 404 : 200, RPC_UNKNOWN_METHOD,
                 "there is no such method; this server offers only tools");
}

/* A name that could not stand in a header comes as "=?base64?...?=". */
static bool name_header_matches(const char *header, const char *name)
{
    scoped_json *encoded = name ? json_base64(name, strlen(name)) : NULL;
    scoped_free char *wrapped =
        encoded ? xasprintf("=?base64?%s?=", json_string_value(encoded)) : NULL;

    return equal(header, name) || equal(header, wrapped);
}

static bool headers_match(const struct http_request *request, const char *version)
{
    return equal(http_header(request, "MCP-Protocol-Version"), version) &&
           equal(http_header(request, "Mcp-Method"), method_of(request)) &&
           (!equal(method_of(request), "tools/call") ||
            name_header_matches(http_header(request, "Mcp-Name"),
                                json_get_text(params_of(request), "name", NULL)));
}

static void stateless_answer(struct http_request *request)
{
    const char *stated = json_get_text(meta_of(request), META "protocolVersion", NULL);
    const char *version = stated ? stated : http_header(request, "MCP-Protocol-Version");

    if (stated && !headers_match(request, stated))
        mcp_fail(request, 400, RPC_HEADER_MISMATCH,
                 "MCP-Protocol-Version, Mcp-Method and Mcp-Name must say what the body says");
    else if (version && !equal(version, STATELESS_VERSION))
        message_send(request, 400, "error",
                     json_pack("{s:i,s:s,s:{s:[s],s:s}}", "code", RPC_UNSUPPORTED_VERSION,
                               "message", "that protocol version is not supported", "data",
                               "supported", STATELESS_VERSION, "requested", version));
    else if (!stated ||
             !json_is_object(json_object_get(meta_of(request), META "clientCapabilities")))
        mcp_fail(request, 400, RPC_INVALID_PARAMS,
                 "params._meta needs " META "protocolVersion and " META "clientCapabilities");
    else
        request_answer(request);
}

static bool connection_check(struct http_request *request)
{
    if (!mcp_connection(request) || equal(method_of(request), "initialize") ||
        mcp_connection_is_open(request))
        return true;
    mcp_fail(request, 404, RPC_INVALID_REQUEST, "there is no such MCP session; initialize again");
    return false;
}

static void message_received(struct http_request *request)
{
    const json_t *message = http_json(request), *id = json_object_get(message, "id");

    if (!equal(json_get_text(message, "jsonrpc", NULL), "2.0") || !method_of(request) ||
        (id && !json_is_string(id) && !json_is_number(id))) {
        mcp_fail(
            request, 400, RPC_INVALID_REQUEST,
            "a message needs \"jsonrpc\": \"2.0\", a method, and a string or number as any id");
    } else if (!connection_check(request)) {
        return;
    } else if (!id) {
        if (equal(method_of(request), "notifications/cancelled"))
            mcp_call_cancel(request, json_object_get(params_of(request), "requestId"));
        http_reply_empty(request, 202);
    } else if (is_stateless(request)) {
        stateless_answer(request);
    } else {
        request_answer(request);
    }
}

static void connection_delete(struct http_request *request)
{
    if (!mcp_connection(request))
        mcp_fail(request, 400, RPC_INVALID_REQUEST, "name the MCP session in Mcp-Session-Id");
    else if (connection_check(request))
        mcp_connection_close(request);
}

static bool is_local_origin(const char *origin)
{
    static const char *const hosts[] = {"localhost", "127.0.0.1", "[::1]"};
    const char *host = strstr(origin, "://");

    for (size_t i = 0; host && i < COUNT_OF(hosts); i++) {
        const char *rest = starts_with(host + 3, hosts[i]) ? host + 3 + strlen(hosts[i]) : "?";
        if (!*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]))
            return true;
    }
    return false;
}

static bool admit(struct http_request *request, const struct http_route *route, struct error *err)
{
    const char *origin = http_header(request, "Origin");

    if (origin && !is_local_origin(origin))
        return error_set(err, ERR_FORBIDDEN,
                         "a web page at %.100s may not use /mcp; connect from a program", origin);
    return api_admit_bearer(request, route, err);
}

static void refuse(struct http_request *request, int status, const struct error *err)
{
    bool is_unparsed = status == 400 && strstr(err->text, "not valid JSON");

    mcp_fail(request, status,
             is_unparsed     ? RPC_PARSE_ERROR
             : status >= 500 ? RPC_INTERNAL_ERROR
                             : RPC_INVALID_REQUEST,
             err->text);
}

static const struct http_route routes[] = {
    {"POST", "/mcp", message_received, ACCESS_TENANT, BODY_JSON, 0, LENIENT("policy")},
    {"DELETE", "/mcp", connection_delete, ACCESS_TENANT, BODY_NONE, 0, LENIENT("policy")},
    {0},
};

/* An error has its request's id or none, since some clients reject a null one. But the Python
 * client shows only an error that has one, so it is worth reading a refused message for its id. */
const struct http_door mcp_door = {
    .routes = routes, .admit = admit, .refuse = refuse, .refusal_reads_json = true};
