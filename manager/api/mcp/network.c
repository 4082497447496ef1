/* What a client's model is told that its sandbox can reach. */
#include "manager/api/mcp/mcp.h"
#include "manager/session/connections.h"

/* A named session keeps its own policy and narrowing, whatever the URL says. */
static struct reach request_reach(const struct http_request *request)
{
    const struct api *api = api_of(request);
    struct session_options options = {.name = http_query(request, "session")};
    const struct session *session =
        options.name ? session_find_named(api->sessions, api_caller(request), &options) : NULL;
    struct error told_at_first_call;

    if (session)
        return session_reach(session);
    return reach_of(tenants_policy_for(api->tenants, api_caller(request),
                                       http_query(request, "policy"), &told_at_first_call),
                    NULL);
}

struct mcp_network mcp_network_of(const struct http_request *request)
{
    scoped_reach reach = request_reach(request);
    bool is_open = reach.allowed.count > 0 || reach.service_count > 0;
    bool has_news = is_open || reach_previews(&reach) != PREVIEWS_NONE ||
                    (reach.policy && reach.policy->wheelhouse);

    return (struct mcp_network){is_open, has_news ? reach_summary(&reach) : NULL};
}

json_t *mcp_sandbox_text(const struct mcp_network *network, const char *lead, const char *rest)
{
    return network->summary ? json_sprintf("%s. %s %s", lead, rest, network->summary)
                            : json_sprintf("%s with no network. %s", lead, rest);
}
