#include "manager/api/native/native.h"

#define SESSION "/api/v1/sessions/{id}"
#define ADMIN "/api/v1/admin"

/* clang-format off */
static const struct http_route routes[] = {
    {"POST",   SESSION "/executions",                       native_execution_start,     ACCESS_SESSION,    BODY_JSON,   0,   LENIENT("")},
    {"GET",    SESSION "/executions/{execution}",           native_execution_get,       ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"POST",   SESSION "/executions/{execution}/interrupt", native_execution_interrupt, ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"GET",    SESSION "/executions/{execution}/files",     native_execution_files,     ACCESS_SESSION,    BODY_NONE,   0,   STRICT("after")},
    {"GET",    SESSION "/executions/{execution}/input",     native_input_await,         ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"PUT",    SESSION "/executions/{execution}/input",     native_input_put,           ACCESS_SESSION,    BODY_JSON,   0,   STRICT("")},
    {"POST",   "/api/v1/run",                               native_run,                 ACCESS_TENANT,     BODY_JSON,   0,   LENIENT("")},
    {"POST",   "/api/v1/programs",                          native_program_run,         ACCESS_TENANT,     BODY_JSON,   0,   STRICT("")},
    {"POST",   "/api/v1/sessions",                          native_session_create,      ACCESS_TENANT,     BODY_JSON,   MIB, LENIENT("")},
    {"GET",    "/api/v1/sessions",                          native_session_list,        ACCESS_VIEW,       BODY_NONE,   0,   LENIENT("state tenant policy name user label since order cursor limit")},
    {"GET",    SESSION,                                     native_session_get,         ACCESS_ANY_KEY,    BODY_NONE,   0,   LENIENT("")},
    {"PATCH",  SESSION,                                     native_session_extend,      ACCESS_SESSION,    BODY_JSON,   MIB, LENIENT("")},
    {"DELETE", SESSION,                                     native_session_delete,      ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"POST",   SESSION "/interrupt",                        native_session_interrupt,   ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"POST",   SESSION "/restart",                          native_session_restart,     ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"POST",   SESSION "/pause",                            native_session_pause,       ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/resume",                           native_session_resume,      ACCESS_SESSION,    BODY_JSON,   MIB, STRICT("")},
    {"POST",   SESSION "/sleep",                            native_session_sleep,       ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/fork",                             native_session_fork,        ACCESS_TENANT,     BODY_JSON,   MIB, STRICT("")},
    {"POST",   SESSION "/checkpoints",                      native_checkpoint_create,   ACCESS_TENANT,     BODY_JSON,   MIB, STRICT("")},
    {"GET",    "/api/v1/checkpoints",                       native_checkpoint_list,     ACCESS_VIEW,       BODY_NONE,   0,   STRICT("tenant session user name order cursor limit")},
    {"GET",    "/api/v1/checkpoints/{checkpoint}",          native_checkpoint_get,      ACCESS_VIEW,       BODY_NONE,   0,   STRICT("")},
    {"DELETE", "/api/v1/checkpoints/{checkpoint}",          native_checkpoint_delete,   ACCESS_TENANT,     BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/previews",                         native_preview_create,      ACCESS_TENANT,     BODY_JSON,   MIB, STRICT("")},
    {"DELETE", SESSION "/previews",                         native_previews_revoke,     ACCESS_TENANT,     BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/tokens",                           native_token_create,        ACCESS_TENANT,     BODY_JSON,   MIB, STRICT("")},
    {"POST",   SESSION "/contexts",                         native_context_create,      ACCESS_SESSION,    BODY_JSON,   MIB, STRICT("")},
    {"GET",    SESSION "/contexts",                         native_context_list,        ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"DELETE", SESSION "/contexts/{context}",               native_context_delete,      ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/contexts/{context}/interrupt",     native_context_interrupt,   ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/contexts/{context}/restart",       native_context_restart,     ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"POST",   SESSION "/commands",                         native_command_start,       ACCESS_SESSION,    BODY_JSON,   0,   STRICT("")},
    {"GET",    SESSION "/commands",                         native_command_list,        ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"GET",    SESSION "/commands/{pid}",                   native_command_follow,      ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"DELETE", SESSION "/commands/{pid}",                   native_command_signal,      ACCESS_SESSION,    BODY_NONE,   0,   STRICT("signal")},
    {"POST",   SESSION "/commands/{pid}/input",             native_command_input,       ACCESS_SESSION,    BODY_JSON,   0,   STRICT("")},
    {"GET",    SESSION "/packages",                         native_session_packages,    ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    SESSION "/plotly.js",                        native_plotly_get,          ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"GET",    SESSION "/files",                            native_file_get,            ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    SESSION "/files/{path...}",                  native_file_get,            ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"PUT",    SESSION "/files/{path...}",                  native_file_put,            ACCESS_SESSION,    BODY_STREAM, 0,   LENIENT("")},
    {"DELETE", SESSION "/files/{path...}",                  native_file_delete,         ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    SESSION "/archives",                         native_archive_get,         ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"GET",    SESSION "/archives/{path...}",               native_archive_get,         ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"PUT",    SESSION "/archives",                         native_archive_put,         ACCESS_SESSION,    BODY_STREAM, 0,   STRICT("")},
    {"PUT",    SESSION "/archives/{path...}",               native_archive_put,         ACCESS_SESSION,    BODY_STREAM, 0,   STRICT("")},
    {"GET",    SESSION "/descriptions/{path...}",           native_file_describe,       ACCESS_SESSION,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    SESSION "/thumbnails/{path...}",             native_file_thumbnail,      ACCESS_SESSION,    BODY_NONE,   0,   STRICT("")},
    {"GET",    "/api/v1/policies",                          native_policies,            ACCESS_VIEW,       BODY_NONE,   0,   LENIENT("")},
    {"GET",    "/api/v1/whoami",                            native_whoami,              ACCESS_ANY_KEY,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    "/api/v1/openapi.json",                      native_openapi,             ACCESS_ANY_KEY,    BODY_NONE,   0,   LENIENT("")},
    {"GET",    ADMIN "/pools",                              native_pools,               ACCESS_ADMIN_VIEW, BODY_NONE,   0,   LENIENT("")},
    {"POST",   ADMIN "/pools/{policy}/drain",               native_pool_drain,          ACCESS_ADMIN,      BODY_NONE,   0,   LENIENT("")},
    {"POST",   ADMIN "/reload",                             native_reload,              ACCESS_ADMIN,      BODY_NONE,   0,   LENIENT("")},
    {"POST",   ADMIN "/keys",                               native_key_create,          ACCESS_ADMIN,      BODY_JSON,   MIB, LENIENT("")},
    {"GET",    ADMIN "/keys",                               native_key_list,            ACCESS_ADMIN_VIEW, BODY_NONE,   0,   LENIENT("")},
    {"DELETE", ADMIN "/keys/{key}",                         native_key_revoke,          ACCESS_ADMIN,      BODY_NONE,   0,   LENIENT("")},
    {"GET",    ADMIN "/audit",                              native_audit,               ACCESS_ADMIN_VIEW, BODY_NONE,   0,   LENIENT("tenant user session action since after limit")},
    {"GET",    ADMIN "/usage",                              native_usage,               ACCESS_ADMIN_VIEW, BODY_NONE,   0,   LENIENT("tenant user since until by")},
    {"GET",    "/metrics",                                  native_metrics,             ACCESS_ADMIN_VIEW, BODY_NONE,   0,   LENIENT("")},
    {"GET",    "/healthz",                                  native_health,              ACCESS_PUBLIC,     BODY_NONE,   0,   LENIENT("")},
    {"GET",    "/readyz",                                   native_ready,               ACCESS_PUBLIC,     BODY_NONE,   0,   LENIENT("")},
    {0},
};
/* clang-format on */

static void native_refuse(struct http_request *request, int status, const struct error *err)
{
    http_reply_json(request, status, native_error(err));
}

const struct http_door native_door = {
    .routes = routes, .admit = api_admit_bearer, .refuse = native_refuse};
