/* How an MCP client is told that a tool failed. The protocol's way is isError, but pydantic-ai ends
 * a whole run at the second in a row, and a model's cells fail far more often than that. Such a
 * client gets the same words, with isError false. */
#pragma once

#include "common/error.h"
#include "common/json.h"

enum mcp_errors { MCP_ERRORS_BY_CLIENT, MCP_ERRORS_FLAG, MCP_ERRORS_TEXT };

/* The user's choice, which may be NULL. `option` is its name, for the error. */
bool mcp_errors_parse(const char *option, const char *text, enum mcp_errors *errors,
                      struct error *err);

/* What suits the client that names itself in a request's params; MCP_ERRORS_BY_CLIENT if none does.
 */
enum mcp_errors mcp_errors_of_client(const json_t *params);
