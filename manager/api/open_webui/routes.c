#include "manager/api/open_webui/open_webui.h"

#define DOOR "/open-webui"

/* clang-format off */
static const struct http_route routes[] = {
    {"GET",    DOOR "/health",                webui_health,         ACCESS_PUBLIC, BODY_NONE,   0,   LENIENT("")},
    {"GET",    DOOR "/api/config",            webui_config,         ACCESS_PUBLIC, BODY_NONE,   0,   LENIENT("")},
    {"GET",    DOOR "/openapi.json",          webui_tools,          ACCESS_TENANT, BODY_NONE,   0,   LENIENT("")},
    {"GET",    DOOR "/system",                webui_system,         ACCESS_TENANT, BODY_NONE,   0,   LENIENT("")},
    {"GET",    DOOR "/files/cwd",             webui_cwd,            ACCESS_TENANT, BODY_NONE,   0,   LENIENT("")},
    {"POST",   DOOR "/files/cwd",             webui_cwd,            ACCESS_TENANT, BODY_NONE,   0,   LENIENT("")},
    {"GET",    DOOR "/files/list",            webui_list,           ACCESS_TENANT, BODY_NONE,   0,   LENIENT("directory")},
    {"GET",    DOOR "/files/read",            webui_read,           ACCESS_TENANT, BODY_NONE,   0,   LENIENT("path")},
    {"GET",    DOOR "/files/view",            webui_view,           ACCESS_TENANT, BODY_NONE,   0,   LENIENT("path")},
    {"GET",    DOOR "/files/serve/{path...}", webui_view,           ACCESS_TENANT, BODY_NONE,   0,   LENIENT("")},
    {"POST",   DOOR "/files/upload",          webui_upload,         ACCESS_TENANT, BODY_STREAM, 0,   LENIENT("directory")},
    {"POST",   DOOR "/files/mkdir",           webui_mkdir,          ACCESS_TENANT, BODY_JSON,   MIB, LENIENT("")},
    {"DELETE", DOOR "/files/delete",          webui_delete,         ACCESS_TENANT, BODY_NONE,   0,   LENIENT("path")},
    {"POST",   DOOR "/files/move",            webui_move,           ACCESS_TENANT, BODY_JSON,   MIB, LENIENT("")},
    {"POST",   DOOR "/files/archive",         webui_archive,        ACCESS_TENANT, BODY_JSON,   MIB, LENIENT("")},
    {"GET",    DOOR "/files/search",          webui_search,         ACCESS_TENANT, BODY_NONE,   0,   LENIENT("query path show_hidden type limit offset")},
    {"GET",    DOOR "/files/matches",         webui_matches,        ACCESS_TENANT, BODY_NONE,   0,   LENIENT("query path show_hidden type limit offset")},
    {"POST",   DOOR "/tools/run_python_code", webui_run_python,     ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/run_javascript",  webui_run_javascript, ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/run_command",     webui_run_command,    ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/describe_file",   webui_describe_file,  ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/list_files",      webui_list_files,     ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/read_file",       webui_read_file,      ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/write_file",      webui_write_file,     ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {"POST",   DOOR "/tools/display_file",    webui_display_file,   ACCESS_TENANT, BODY_JSON,   0,   LENIENT("")},
    {0},
};
/* clang-format on */

/* Open WebUI checks a connection by a route that must also answer without a key. So a key that
 * comes is checked, or the check would pass a wrong one. */
static bool webui_admit(struct http_request *request, const struct http_route *route,
                        struct error *err)
{
    const char *key = api_bearer_key(request), *user = http_header(request, "X-User-Id");

    if (route->access == ACCESS_PUBLIC && !key)
        return true;
    if (!api_admit_key(request, &(struct http_route){.access = ACCESS_TENANT}, key, err))
        return false;
    const struct caller *caller = api_caller(request);
    if (!caller->asserts_users && !*caller->user)
        return error_set(err, ERR_FORBIDDEN,
                         "Open WebUI needs a key that may say who is signed in; make one with "
                         "`agentctl key create --tenant %s --asserts-users`",
                         caller->tenant);
    return api_act_for(request, user && *user ? user : NULL, err);
}

static void webui_refuse(struct http_request *request, int status, const struct error *err)
{
    http_reply_json(request, status, json_pack("{s:s}", "detail", err->text));
}

const struct http_door open_webui_door = {
    .routes = routes, .admit = webui_admit, .refuse = webui_refuse};
