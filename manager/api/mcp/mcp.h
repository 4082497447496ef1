/* The MCP door: /mcp, as Streamable HTTP, in both eras of the protocol.
 *
 * The daemon stores nothing of its own for it. A client of the handshake era gets an
 * Mcp-Session-Id, which proves itself, and to the sessions that is a client's id (see
 * session/clients.h). Any other client names a session in each call's `sandbox` argument. With
 * ?session=NAME, a client of either era uses that named session.
 *
 * Each file uses only those that are listed before it here. protocol.c is on top. */
#pragma once

#include <sys/queue.h>

#include "common/mcp_errors.h"
#include "manager/api/api.h"
#include "manager/api/fields.h"
#include "manager/session/execution.h"
#include "manager/session/files.h"

#define META "io.modelcontextprotocol/"

enum {
    RPC_PARSE_ERROR = -32700,
    RPC_INVALID_REQUEST = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_INVALID_PARAMS = -32602,
    RPC_INTERNAL_ERROR = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
};

/* One tools/call, from its request to its reply. At most one of the last three is set. */
struct mcp_call {
    struct http_request *request;
    const struct mcp_tool *tool;
    const json_t *arguments;
    char session_id[64];    /* for a tool that takes a second step */
    char *news;             /* what the model must know about its sandbox; or NULL */
    struct event *progress; /* or NULL */
    int64_t seconds;        /* as the last progress gave them */
    LIST_ENTRY(mcp_call) link;
    struct session_opening *opening;
    struct operation *operation;
    struct execution_watch *watch;
};

struct mcp_parameter {
    const char *name, *type, *description;
    bool is_required;
};

struct mcp_tool {
    const char *name, *description;
    const char *code_lead; /* of one that runs code: the words before those on the network */
    struct mcp_parameter parameters[4];
    bool is_read_only;
    bool starts_sandbox; /* if there is none */
    /* On success, it or what it started finishes the call. */
    bool (*run)(struct mcp_call *call, struct session *session, struct error *err);
};

/* message.c: the request's JSON-RPC message, and the reply to it. */

const char *mcp_method(const struct http_request *request); /* or NULL */
const json_t *mcp_params(const struct http_request *request);
const json_t *mcp_meta(const struct http_request *request);

/* The version to answer a handshake with: `wanted` itself if it is of that era. */
const char *mcp_handshake_version(const char *wanted);
bool mcp_is_stateless(const struct http_request *request);

/* The request's Mcp-Session-Id, if its era has one; or NULL. */
const char *mcp_connection(const struct http_request *request);

/* Whether nothing else says which sandbox a call is for. */
bool mcp_needs_sandbox_argument(const struct http_request *request);

/* Begins the Mcp-Session-Id of a client that gets MCP_ERRORS_TEXT, since only a handshake names it.
 */
#define TEXT_ERRORS_MARK 't'

/* Whether a tool's failure sets isError; see common/mcp_errors.h. */
bool mcp_flags_errors(const struct http_request *request);

json_t *mcp_server_describe(void);

/* Takes the JSON. The reply is from then on a stream of events. */
void mcp_notify(struct http_request *request, json_t *notification);

/* These finish the request, and take the JSON. */
void mcp_reply(struct http_request *request, json_t *result);
void mcp_reply_error(struct http_request *request, int status, json_t *error);
void mcp_fail(struct http_request *request, int status, int code, const char *message);

/* content.c: each returns a new reference. */

json_t *mcp_text(const char *fmt, ...) __attribute__((format(printf, 1, 2)));

/* Whether the file is a picture that is too large to show as it is. */
bool mcp_file_needs_thumbnail(struct span contents);

/* Lists of blocks, within 1 MB unless `full_size`. NULL, with `err` set, if that cannot be. */
json_t *mcp_file_content(const char *path, struct span contents, bool full_size, struct error *err);
json_t *mcp_thumbnail_content(const struct thumbnail *thumbnail, struct error *err);

/* Lists of blocks, within 1 MB. */
json_t *mcp_description_content(const struct description *description);
json_t *mcp_listing_content(const struct file_listing *listing);
json_t *mcp_cell_content(const struct cell_reply *reply);

/* call.c */

struct mcp_call *mcp_call_new(struct http_request *request, const struct mcp_tool *tool,
                              const json_t *arguments);

/* These free the call. `content` is a list of blocks, and is taken. */
void mcp_call_finish(struct mcp_call *call, json_t *content, bool is_error);
void mcp_call_fail(struct mcp_call *call, const struct error *err);

/* Stops the connection's call that has this id, if it is still under way. */
void mcp_call_cancel(const struct http_request *request, const json_t *id);

/* Stops the connection's calls that still wait for a sandbox, so that it gets none. */
void mcp_calls_cancel_waiting(const struct http_request *request);

/* connection.c */

/* A new Mcp-Session-Id, which only the caller's tenant and user can use. The caller frees it. */
char *mcp_connection_new(const struct http_request *request);

/* False if it is not this tenant's, or was closed. */
bool mcp_connection_is_open(const struct http_request *request);

/* Ends its sandbox, and finishes the request. */
void mcp_connection_close(struct http_request *request);

/* network.c */

struct mcp_network {
    bool is_open;  /* code can reach a host or a service */
    char *summary; /* the caller frees it; NULL if it would only say that there is no network */
};

/* Of the sandbox that the request's URL would get. */
struct mcp_network mcp_network_of(const struct http_request *request);

/* A new string. `lead` is a sentence with no full stop, whose last word is "sandbox". */
json_t *mcp_sandbox_text(const struct mcp_network *network, const char *lead, const char *rest);

/* tools.c */

const struct mcp_tool *mcp_tool_find(const char *name);
json_t *mcp_tools_describe(const struct http_request *request);

/* dispatch.c */

void mcp_call_start(struct http_request *request);
