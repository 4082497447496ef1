/* What the doors share: the daemon's parts, and how a request becomes a caller. */
#pragma once

#include "manager/http/http.h"
#include "manager/pool/report.h"
#include "manager/session/fork.h"
#include "manager/session/operation.h"
#include "manager/session/tokens.h"

enum { DEFAULT_PAGE = 100, LARGEST_PAGE = 1000 }; /* of a listing */

/* Every request's http_context(). main.c supplies the functions, so no door needs the pool. */
struct api {
    const char *engine; /* its id */
    struct sessions *sessions;
    struct tenants *tenants;
    struct pool_report *(*report_pools)(void *daemon); /* the caller frees it */
    int (*drain_pool)(void *daemon, const char *policy);
    bool (*reload)(void *daemon, const struct caller *by, struct error *err);
    void *daemon;
};

extern const struct http_door native_door, e2b_api_door, e2b_sandbox_door, e2b_rpc_door, mcp_door;
extern const struct http_door dify_door, sandbox_fusion_door, open_webui_door;

static inline struct api *api_of(const struct http_request *request)
{
    return http_context(request);
}

/* The key in "Authorization: Bearer KEY"; or NULL. */
const char *api_bearer_key(const struct http_request *request);

/* A door's `admit`, for one that takes bearer keys. */
bool api_admit_bearer(struct http_request *request, const struct http_route *route,
                      struct error *err);

/* The same for a key that came in another way, or is NULL. */
bool api_admit_key(struct http_request *request, const struct http_route *route, const char *key,
                   struct error *err);

/* For a door that has found its caller in another way: checks the route's access and the tenant's
 * rate, and makes the grant the request's state. Its session id is empty for a key. */
bool api_admit_grant(struct http_request *request, const struct http_route *route,
                     const struct token_grant *grant, struct error *err);

/* Both last as long as the request. */
const struct caller *api_caller(const struct http_request *request);
const char *api_granted_session_id(const struct http_request *request);

/* Narrows the request's caller to the user that it asserts, who may be NULL. A key's own user
 * overrides that, and the reply's Paddock-Ignored says so. */
bool api_act_for(struct http_request *request, const char *user, struct error *err);

/* The Idempotency-Key header, or NULL. */
bool api_idempotency_key(const struct http_request *request, const char **key, struct error *err);

/* The caller's session. If there is none, this refuses the request and returns NULL. */
struct session *api_session(struct http_request *request, const char *id);

/* Ties an operation to the request that is its callback's argument, so that a client's leaving
 * cancels it. For NULL, it refuses the request with `err`. */
void api_await(struct http_request *request, struct operation *operation, const struct error *err);

/* The same for a session that is being opened, and for a fork. */
void api_await_opening(struct http_request *request, struct session_opening *opening,
                       const struct error *err);
void api_await_fork(struct http_request *request, struct fork *fork, const struct error *err);

/* The first line of a callback: if `err` is set, refuses the request with it and returns true. */
bool api_refused(struct http_request *request, const struct error *err);

/* Callbacks for a request that is answered with a bare 204. */
operation_done_fn api_reply_no_content;
session_done_fn api_reply_stored;
