/* What Open WebUI asks before a chat. */
#include "manager/api/open_webui/open_webui.h"
#include "manager/session/connections.h"

#define PROMPT                                                                                     \
    "You can run code in this user's own sandbox. Their files, and those that they upload, are "   \
    "in " WORKSPACE ", and last from one chat to the next. Variables last within this chat. Call " \
    "describe_file before you read a data file, and take figures from code, never from memory. "   \
    "The user sees a chart or a file only when you call display_file on it."

extern const char tools_json[];
extern const size_t tools_json_size;

void webui_health(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{s:s}", "status", "ok"));
}

void webui_config(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{s:{s:b,s:b,s:b}}", "features", "terminal", false, "notebooks",
                              false, "system", true));
}

void webui_tools(struct http_request *request)
{
    http_reply(request, 200, "application/json", tools_json, tools_json_size);
}

void webui_system(struct http_request *request)
{
    const struct caller *caller = api_caller(request);
    const struct session *session = caller_user(caller, NULL) ? webui_session(request) : NULL;
    struct error told_at_first_call;
    const struct policy *policy =
        tenants_policy_for(api_of(request)->tenants, caller, NULL, &told_at_first_call);
    scoped_reach reach = session ? session_reach(session) : reach_of(policy, NULL);
    scoped_free char *network = reach_summary(&reach);

    http_reply_json(request, 200,
                    json_pack("{s:o}", "prompt", json_sprintf(PROMPT " %s", network)));
}

/* It is the workspace wherever the sidebar goes, so that a chat's code finds what was uploaded. */
void webui_cwd(struct http_request *request)
{
    http_reply_json(request, 200, json_pack("{s:s,s:s}", "cwd", WORKSPACE, "home", WORKSPACE));
}
