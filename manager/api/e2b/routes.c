#include "manager/api/e2b/rpc.h"

#define FILE_QUERY "path username signature signature_expiration"

static void rule_out(struct http_request *request, const char *why)
{
    e2b_refuse_with(request, 400, why);
}

static void no_templates(struct http_request *request)
{
    rule_out(request,
             "Paddock builds and keeps no templates: a template's name is that of a "
             "policy. Add packages with `agentctl image build`, and name the image in one");
}

static void no_volumes(struct http_request *request)
{
    rule_out(request, "Paddock has no volumes; mount shared data with `datasets` in a policy");
}

static void no_secrets(struct http_request *request)
{
    rule_out(request, "Paddock keeps no secrets; pass them to a sandbox in `envs`");
}

static void no_logs(struct http_request *request)
{
    rule_out(request,
             "Paddock keeps no logs of a sandbox; `agentctl audit` shows what it was asked");
}

static const struct http_route api_routes[] = {
    {"POST", "/v2/sandboxes", e2b_create, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"POST", "/sandboxes", e2b_create, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"GET", "/v2/sandboxes", e2b_list, ACCESS_TENANT, BODY_NONE, 0,
     LENIENT("state template metadata startedAfter order nextToken limit")},
    {"GET", "/sandboxes", e2b_list, ACCESS_TENANT, BODY_NONE, 0,
     LENIENT("state template metadata startedAfter order nextToken limit")},
    {"GET", "/sandboxes/{id}", e2b_info, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"DELETE", "/sandboxes/{id}", e2b_kill, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"POST", "/v2/sandboxes/{id}/connect", e2b_connect, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"POST", "/sandboxes/{id}/connect", e2b_connect, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"POST", "/sandboxes/{id}/timeout", e2b_set_timeout, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"POST", "/sandboxes/{id}/pause", e2b_pause, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"PUT", "/sandboxes/{id}/paused-retention", e2b_set_retention, ACCESS_TENANT, BODY_JSON, 0,
     LENIENT("")},
    {"PUT", "/sandboxes/{id}/network", e2b_set_network, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"GET", "/sandboxes/{id}/metrics", e2b_metrics, ACCESS_TENANT, BODY_NONE, 0,
     LENIENT("start end")},

    {"POST", "/sandboxes/{id}/fork", e2b_fork, ACCESS_TENANT, BODY_JSON, 0, LENIENT("")},
    {"POST", "/sandboxes/{id}/snapshots", e2b_snapshot_create, ACCESS_TENANT, BODY_JSON, 0,
     LENIENT("")},
    {"GET", "/snapshots", e2b_snapshot_list, ACCESS_TENANT, BODY_NONE, 0,
     LENIENT("sandboxID name nextToken limit")},
    {"DELETE", "/templates/tags", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"DELETE", "/templates/{id}", e2b_snapshot_delete, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},

    {"GET", "/v2/sandboxes/{id}/logs", no_logs, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"POST", "/v3/templates", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"GET", "/v2/templates{rest...}", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"GET", "/templates{rest...}", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"POST", "/templates{rest...}", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"DELETE", "/templates{rest...}", no_templates, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"GET", "/volumes{rest...}", no_volumes, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"POST", "/volumes{rest...}", no_volumes, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"DELETE", "/volumes{rest...}", no_volumes, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"GET", "/secrets{rest...}", no_secrets, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"POST", "/secrets{rest...}", no_secrets, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {"DELETE", "/secrets{rest...}", no_secrets, ACCESS_TENANT, BODY_NONE, 0, LENIENT("")},
    {0},
};

static const struct http_route sandbox_routes[] = {
    {"GET", "/health", e2b_health, ACCESS_TOKEN, BODY_NONE, 0, LENIENT("")},
    {"GET", "/files", e2b_download, ACCESS_TOKEN, BODY_NONE, 0, LENIENT(FILE_QUERY)},
    {"POST", "/files", e2b_upload, ACCESS_TOKEN, BODY_STREAM, 0, LENIENT(FILE_QUERY)},
    {"POST", "/execute", e2b_execute, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/contexts", e2b_context_create, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"GET", "/contexts", e2b_context_list, ACCESS_TOKEN, BODY_NONE, 0, LENIENT("")},
    {"POST", "/contexts/{context}/restart", e2b_context_restart, ACCESS_TOKEN, BODY_NONE, 0,
     LENIENT("")},
    {"DELETE", "/contexts/{context}", e2b_context_remove, ACCESS_TOKEN, BODY_NONE, 0, LENIENT("")},
    {0},
};

static const struct http_route rpc_routes[] = {
    {"POST", "/filesystem.Filesystem/Stat", e2b_stat, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/filesystem.Filesystem/ListDir", e2b_list_folder, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/filesystem.Filesystem/MakeDir", e2b_make_folder, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/filesystem.Filesystem/Move", e2b_move, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/filesystem.Filesystem/Remove", e2b_remove, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/filesystem.Filesystem/WatchDir", e2b_watch, ACCESS_TOKEN, BODY_BYTES, 0,
     LENIENT("")},
    {"POST", "/filesystem.Filesystem/CreateWatcher", e2b_watcher_create, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/filesystem.Filesystem/GetWatcherEvents", e2b_watcher_read, ACCESS_TOKEN, BODY_JSON,
     0, LENIENT("")},
    {"POST", "/filesystem.Filesystem/RemoveWatcher", e2b_watcher_remove, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/process.Process/Start", e2b_command_start, ACCESS_TOKEN, BODY_BYTES, 0, LENIENT("")},
    {"POST", "/process.Process/Connect", e2b_command_connect, ACCESS_TOKEN, BODY_BYTES, 0,
     LENIENT("")},
    {"POST", "/process.Process/List", e2b_command_list, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/process.Process/SendSignal", e2b_command_signal, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/process.Process/Update", e2b_command_resize, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {"POST", "/process.Process/SendInput", e2b_input_send, ACCESS_TOKEN, BODY_JSON, 0, LENIENT("")},
    {"POST", "/process.Process/StreamInput", e2b_input_stream, ACCESS_TOKEN, BODY_STREAM, 0,
     LENIENT("")},
    {"POST", "/process.Process/CloseStdin", e2b_input_close, ACCESS_TOKEN, BODY_JSON, 0,
     LENIENT("")},
    {0},
};

const struct http_door e2b_api_door = {
    .routes = api_routes, .admit = e2b_admit, .refuse = e2b_api_refuse};
const struct http_door e2b_sandbox_door = {
    .routes = sandbox_routes, .admit = e2b_admit, .refuse = e2b_sandbox_refuse};
const struct http_door e2b_rpc_door = {
    .routes = rpc_routes, .admit = e2b_admit, .refuse = rpc_refuse};
