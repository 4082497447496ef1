/* An Mcp-Session-Id is random digits, then a proof that this daemon gave them to this tenant and
 * user. */
#include <sodium.h>

#include "manager/api/mcp/mcp.h"
#include "manager/session/clients.h"

enum { HALF_DIGITS = 24 };

static char *connection_for(const struct http_request *request, const char *digits)
{
    const struct caller *caller = api_caller(request);
    scoped_free char *subject =
        xasprintf("mcp/%s/%.*s%s", caller->tenant, HALF_DIGITS, digits, caller->user);

    return xasprintf("%.*s%s", HALF_DIGITS, digits,
                     tenants_derive(api_of(request)->tenants, subject, HALF_DIGITS).text);
}

char *mcp_connection_new(const struct http_request *request)
{
    struct token digits = token_random(HALF_DIGITS);

    if (mcp_errors_of_client(mcp_params(request)) == MCP_ERRORS_TEXT)
        digits.text[0] = TEXT_ERRORS_MARK;
    return connection_for(request, digits.text);
}

bool mcp_connection_is_open(const struct http_request *request)
{
    const char *given = mcp_connection(request);
    scoped_free char *expected = connection_for(request, given);

    return strlen(given) == strlen(expected) &&
           sodium_memcmp(given, expected, strlen(given)) == 0 &&
           !client_has_left(api_of(request)->sessions, api_caller(request), given);
}

void mcp_connection_close(struct http_request *request)
{
    mcp_calls_cancel_waiting(request);
    if (!client_leave(api_of(request)->sessions, api_caller(request), mcp_connection(request),
                      api_reply_stored, request))
        http_reply_empty(request, 204);
}
