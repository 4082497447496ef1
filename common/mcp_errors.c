#include "common/mcp_errors.h"

bool mcp_errors_parse(const char *option, const char *text, enum mcp_errors *errors,
                      struct error *err)
{
    *errors = equal(text, "flag")   ? MCP_ERRORS_FLAG
              : equal(text, "text") ? MCP_ERRORS_TEXT
                                    : MCP_ERRORS_BY_CLIENT;
    return !text || *errors != MCP_ERRORS_BY_CLIENT ||
           error_set(err, ERR_INVALID, "%s must be flag or text, not \"%.40s\"", option, text);
}

enum mcp_errors mcp_errors_of_client(const json_t *params)
{
    const json_t *client = json_object_get(params, "clientInfo"); /* in a handshake */

    if (!client)
        client =
            json_object_get(json_object_get(params, "_meta"), "io.modelcontextprotocol/clientInfo");
    if (!client)
        return MCP_ERRORS_BY_CLIENT;
    /* pydantic-ai goes by the name of the library that it connects with. */
    return equal(json_get_text(client, "name", NULL), "fastmcp") ? MCP_ERRORS_TEXT
                                                                 : MCP_ERRORS_FLAG;
}
