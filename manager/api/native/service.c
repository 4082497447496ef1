/* What the daemon says about itself. */
#include "manager/api/native/native.h"
#include "manager/session/connections.h"

extern const char openapi_json[];
extern const size_t openapi_json_size;

void native_health(struct http_request *request)
{
    http_reply_json(request, 200,
                    json_pack("{s:s,s:s,s:s}", "status", "ok", "version", PADDOCK_VERSION, "engine",
                              api_of(request)->engine));
}

void native_ready(struct http_request *request)
{
    struct error err;

    if (sessions_ready(api_of(request)->sessions, &err))
        native_health(request);
    else
        http_reply_error(request, &err);
}

void native_openapi(struct http_request *request)
{
    http_reply(request, 200, "application/json", openapi_json, openapi_json_size);
}

void native_whoami(struct http_request *request)
{
    const struct caller *caller = api_caller(request);

    http_reply_json(request, 200,
                    JSON_OBJECT_OF({
                        {"tenant", json_string(caller->tenant)},
                        {"admin", json_boolean(caller->admin)},
                        {"user", json_or_null(json_string(caller_user(caller, NULL)))},
                        {"session", *caller->session ? json_string(caller->session) : json_null()},
                        {"read_only", json_boolean(caller->read_only)},
                        {"asserts_users", json_boolean(caller->asserts_users)},
                    }));
}

void native_policies(struct http_request *request)
{
    const struct config *config = tenants_config(api_of(request)->tenants);
    const struct tenant *tenant = config_tenant(config, api_caller(request)->tenant);
    json_t *names = tenant ? tenant->policies : NULL, *policies = json_array(), *name;
    size_t index;

    json_array_foreach(names, index, name)
        json_array_append_new(policies,
                              policy_describe(config_policy(config, json_string_value(name))));
    http_reply_json(
        request, 200,
        json_pack("{s:O?,s:o}", "default", json_array_get(names, 0), "policies", policies));
}
