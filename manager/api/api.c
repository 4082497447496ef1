#include "manager/api/api.h"

#include <strings.h>

enum { LONGEST_IDEMPOTENCY_KEY = 255 };

struct admission {
    struct tenants *tenants;
    struct token_grant grant;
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

    tenants_request_end(admission->tenants, &admission->grant.caller);
}

static bool access_check(enum http_access access, const struct caller *caller, struct error *err)
{
    bool is_view = access == ACCESS_ADMIN_VIEW || access == ACCESS_VIEW || access == ACCESS_ANY_KEY;

    if (*caller->session && access != ACCESS_SESSION && access != ACCESS_ANY_KEY)
        return error_set(err, ERR_FORBIDDEN,
                         "a session token works only inside its session, under "
                         "/api/v1/sessions/%s, and cannot copy or share it; use an API key",
                         caller->session);
    if ((access == ACCESS_ADMIN || access == ACCESS_ADMIN_VIEW) && !caller->admin)
        return error_set(err, ERR_FORBIDDEN,
                         "this needs the admin key, from the daemon's admin.key; yours is a key of "
                         "tenant %s",
                         caller->tenant);
    return !caller->read_only || is_view ||
           error_set(err, ERR_FORBIDDEN,
                     "this key is read-only: it changes nothing, and does not look inside a "
                     "sandbox; ask the operator for another");
}

bool api_admit_grant(struct http_request *request, const struct http_route *route,
                     const struct token_grant *grant, struct error *err)
{
    const struct caller *caller = &grant->caller;
    struct tenants *tenants = api_of(request)->tenants;

    if (!access_check(route->access, caller, err) || !tenants_request_begin(tenants, caller, err))
        return false;
    struct admission *admission = xcalloc(1, sizeof *admission);
    *admission = (struct admission){.tenants = tenants, .grant = *grant};
    http_set_state(request, admission, admission_release);
    http_charge_to(request, tenants_share(tenants, caller->tenant));
    return true;
}

bool api_admit_key(struct http_request *request, const struct http_route *route, const char *key,
                   struct error *err)
{
    struct token_grant grant = {0};

    return route->access == ACCESS_PUBLIC ||
           (tenants_authenticate(api_of(request)->tenants, key, &grant.caller, err) &&
            api_admit_grant(request, route, &grant, err));
}

bool api_admit_bearer(struct http_request *request, const struct http_route *route,
                      struct error *err)
{
    return api_admit_key(request, route, api_bearer_key(request), err);
}

const struct caller *api_caller(const struct http_request *request)
{
    return &((const struct admission *)http_state(request))->grant.caller;
}

bool api_act_for(struct http_request *request, const char *user, struct error *err)
{
    struct caller *caller = &((struct admission *)http_state(request))->grant.caller;

    if (!caller_act_for(caller, user, err))
        return false;
    if (user && !equal(user, caller->user))
        http_note_ignored(request, "user");
    return true;
}

const char *api_granted_session_id(const struct http_request *request)
{
    return ((const struct admission *)http_state(request))->grant.session_id.text;
}

bool api_idempotency_key(const struct http_request *request, const char **key, struct error *err)
{
    *key = http_header(request, "Idempotency-Key");
    return !*key || (**key && strlen(*key) <= LONGEST_IDEMPOTENCY_KEY) ||
           error_set(err, ERR_INVALID, "Idempotency-Key must have 1 to %d characters; a UUID suits",
                     LONGEST_IDEMPOTENCY_KEY);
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

static void opening_abandoned(void *arg)
{
    session_opening_cancel(arg);
}

void api_await_opening(struct http_request *request, struct session_opening *opening,
                       const struct error *err)
{
    if (opening)
        http_on_abandoned(request, opening_abandoned, opening);
    else
        http_reply_error(request, err);
}

static void fork_abandoned(void *arg)
{
    fork_cancel(arg);
}

void api_await_fork(struct http_request *request, struct fork *fork, const struct error *err)
{
    if (fork)
        http_on_abandoned(request, fork_abandoned, fork);
    else
        http_reply_error(request, err);
}

bool api_refused(struct http_request *request, const struct error *err)
{
    if (err)
        http_reply_error(request, err);
    return err != NULL;
}

void api_reply_no_content(const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_empty(arg, 204);
}

void api_reply_stored(struct session *session, const struct error *err, void *arg)
{
    api_reply_no_content(err, arg);
}
