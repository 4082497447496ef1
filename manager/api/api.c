#include "manager/api/api.h"

#include <strings.h>

struct admission {
    struct tenants *tenants;
    struct caller caller;
};

const char *api_bearer_key(const struct http_request *request)
{
    const char *value = http_header(request, "Authorization");

    if (!value || strncasecmp(value, "Bearer ", strlen("Bearer ")) != 0)
        return NULL;
    value += strlen("Bearer ");
    return value + strspn(value, " ");
}

static void admission_release(void *state)
{
    scoped_free struct admission *admission = state;

    tenants_request_end(admission->tenants, &admission->caller);
}

bool api_admit_caller(struct http_request *request, const struct http_route *route,
                      const struct caller *caller, struct error *err)
{
    struct tenants *tenants = api_of(request)->tenants;

    if (route->access == ACCESS_ADMIN && !caller->admin)
        return error_set(err, ERR_FORBIDDEN,
                         "this needs the admin key, from the daemon's admin.key; yours is a key of "
                         "tenant %s",
                         caller->tenant);
    if (!tenants_request_begin(tenants, caller, err))
        return false;
    struct admission *admission = xcalloc(1, sizeof *admission);
    *admission = (struct admission){.tenants = tenants, .caller = *caller};
    http_set_state(request, admission, admission_release);
    http_charge_to(request, tenants_share(tenants, caller->tenant));
    return true;
}

bool api_admit_bearer(struct http_request *request, const struct http_route *route,
                      struct error *err)
{
    struct caller caller;

    return route->access == ACCESS_PUBLIC ||
           (tenants_authenticate(api_of(request)->tenants, api_bearer_key(request), &caller, err) &&
            api_admit_caller(request, route, &caller, err));
}

const struct caller *api_caller(const struct http_request *request)
{
    return &((const struct admission *)http_state(request))->caller;
}

struct session *api_session(struct http_request *request, const char *id)
{
    struct error err;
    struct session *session =
        session_find(api_of(request)->sessions, api_caller(request), id, &err);

    if (!session)
        http_reply_error(request, &err);
    return session;
}

static void operation_abandoned(void *arg)
{
    operation_cancel(arg);
}

void api_await(struct http_request *request, struct operation *operation, const struct error *err)
{
    if (operation)
        http_on_abandoned(request, operation_abandoned, operation);
    else
        http_reply_error(request, err);
}

static void reply_relay(json_t *reply, const struct error *err, void *arg)
{
    if (err)
        http_reply_error(arg, err);
    else
        http_reply_json(arg, 200, json_incref(reply));
}

static void reply_no_content(json_t *reply, const struct error *err, void *arg)
{
    if (err)
        http_reply_error(arg, err);
    else
        http_reply_empty(arg, 204);
}

const struct call_handler api_reply_relayed = {.done = reply_relay};
const struct call_handler api_reply_no_content = {.done = reply_no_content};
