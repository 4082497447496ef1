/* The door itself: checking a message for its era, and answering all but tools/call. */
#include "manager/api/mcp/mcp.h"

#define STATELESS_VERSION "2026-07-28"

enum { CACHE_MS = 3600 * 1000 };

static json_t *instructions(const struct http_request *request)
{
    struct mcp_network network = mcp_network_of(request);
    json_t *text = mcp_sandbox_text(
        &network, "Runs Python and JavaScript in a private sandbox",
        "Variables and the files in /home/user last from call to call. pandas, NumPy, matplotlib "
        "and other data libraries are installed, and charts come back as images. Describe a data "
        "file before you read it.");

    free(network.summary);
    return text;
}

static void cacheable_reply(struct http_request *request, json_t *result)
{
    if (mcp_is_stateless(request))
        json_object_update_new(result,
                               json_pack("{s:i,s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
    mcp_reply(request, result);
}

static void initialize(struct http_request *request)
{
    const char *wanted = json_get_text(mcp_params(request), "protocolVersion", NULL);
    scoped_free char *connection = mcp_connection_new(request);

    http_set_header(request, "Mcp-Session-Id", connection);
    mcp_reply(request,
              json_pack("{s:s,s:{s:{}},s:o,s:o}", "protocolVersion", mcp_handshake_version(wanted),
                        "capabilities", "tools", "serverInfo", mcp_server_describe(),
                        "instructions", instructions(request)));
}

static void request_answer(struct http_request *request)
{
    const char *method = mcp_method(request);
    bool stateless = mcp_is_stateless(request);

    if (equal(method, "tools/call"))
        mcp_call_start(request);
    else if (equal(method, "tools/list"))
        cacheable_reply(request, json_pack("{s:o}", "tools", mcp_tools_describe(request)));
    else if (equal(method, "initialize"))
        initialize(request);
    else if (equal(method, "ping") && !stateless)
        mcp_reply(request, json_object());
    else if (equal(method, "server/discover") && stateless)
        cacheable_reply(request,
                        json_pack("{s:[s],s:{s:{}},s:o}", "supportedVersions", STATELESS_VERSION,
                                  "capabilities", "tools", "instructions", instructions(request)));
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
           equal(http_header(request, "Mcp-Method"), mcp_method(request)) &&
           (!equal(mcp_method(request), "tools/call") ||
            name_header_matches(http_header(request, "Mcp-Name"),
                                json_get_text(mcp_params(request), "name", NULL)));
}

static void stateless_answer(struct http_request *request)
{
    const char *stated = json_get_text(mcp_meta(request), META "protocolVersion", NULL);
    const char *version = stated ? stated : http_header(request, "MCP-Protocol-Version");

    if (stated && !headers_match(request, stated))
        mcp_fail(request, 400, RPC_HEADER_MISMATCH,
                 "MCP-Protocol-Version, Mcp-Method and Mcp-Name must say what the body says");
    else if (version && !equal(version, STATELESS_VERSION))
        mcp_reply_error(request, 400,
                        json_pack("{s:i,s:s,s:{s:[s],s:s}}", "code", RPC_UNSUPPORTED_VERSION,
                                  "message", "that protocol version is not supported", "data",
                                  "supported", STATELESS_VERSION, "requested", version));
    else if (!stated ||
             !json_is_object(json_object_get(mcp_meta(request), META "clientCapabilities")))
        mcp_fail(request, 400, RPC_INVALID_PARAMS,
                 "params._meta needs " META "protocolVersion and " META "clientCapabilities");
    else
        request_answer(request);
}

static bool connection_check(struct http_request *request)
{
    if (!mcp_connection(request) || equal(mcp_method(request), "initialize") ||
        mcp_connection_is_open(request))
        return true;
    mcp_fail(request, 404, RPC_INVALID_REQUEST, "there is no such MCP session; initialize again");
    return false;
}

static void message_received(struct http_request *request)
{
    const json_t *message = http_json(request), *id = json_object_get(message, "id");

    if (!equal(json_get_text(message, "jsonrpc", NULL), "2.0") || !mcp_method(request) ||
        (id && !json_is_string(id) && !json_is_number(id))) {
        mcp_fail(
            request, 400, RPC_INVALID_REQUEST,
            "a message needs \"jsonrpc\": \"2.0\", a method, and a string or number as any id");
    } else if (!connection_check(request)) {
        return;
    } else if (!id) {
        if (equal(mcp_method(request), "notifications/cancelled"))
            mcp_call_cancel(request, json_object_get(mcp_params(request), "requestId"));
        http_reply_empty(request, 202);
    } else if (mcp_is_stateless(request)) {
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
    enum mcp_errors errors;

    if (origin && !is_local_origin(origin))
        return error_set(err, ERR_FORBIDDEN,
                         "a web page at %.100s may not use /mcp; connect from a program", origin);
    return api_admit_bearer(request, route, err) &&
           api_act_for(request, http_query(request, "user"), err) &&
           mcp_errors_parse("errors", http_query(request, "errors"), &errors, err);
}

static void refuse(struct http_request *request, int status, const struct error *err)
{
    bool is_unparsed = status == 400 && http_json_is_malformed(request);

    mcp_fail(request, status,
             is_unparsed     ? RPC_PARSE_ERROR
             : status >= 500 ? RPC_INTERNAL_ERROR
                             : RPC_INVALID_REQUEST,
             err->text);
}

static const struct http_route routes[] = {
    {"POST", "/mcp", message_received, ACCESS_TENANT, BODY_JSON, 0,
     LENIENT("policy session user errors")},
    {"DELETE", "/mcp", connection_delete, ACCESS_TENANT, BODY_NONE, 0,
     LENIENT("policy session user errors")},
    {0},
};

/* An error has its request's id or none, since some clients reject a null one. But the Python
 * client shows only an error that has one, so it is worth reading a refused message for its id. */
const struct http_door mcp_door = {
    .routes = routes, .admit = admit, .refuse = refuse, .refusal_reads_json = true};
