/* MCP's progress notifications, which the daemon and `agentctl mcp` send alike. */
#pragma once

#include "common/json.h"

enum { MCP_PROGRESS_MS = 1000 };

/* Borrowed; NULL if the request asks for no progress. */
static inline json_t *mcp_progress_token(const json_t *request)
{
    json_t *token = json_object_get(json_object_get(json_object_get(request, "params"), "_meta"),
                                    "progressToken");

    return json_is_string(token) || json_is_number(token) ? token : NULL;
}

/* A new message, for a request that has a token. `doing` begins its text. */
static inline json_t *mcp_progress_new(const json_t *request, int64_t seconds, const char *doing)
{
    return json_pack("{s:s,s:s,s:{s:O,s:I,s:o}}", "jsonrpc", "2.0", "method",
                     "notifications/progress", "params", "progressToken",
                     mcp_progress_token(request), "progress", (json_int_t)seconds, "message",
                     json_sprintf("%s (%lld s)", doing, (long long)seconds));
}
