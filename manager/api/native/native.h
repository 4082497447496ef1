/* The native API's handlers. routes.c lists them, and openapi.json describes them. */
#pragma once

#include "manager/api/api.h"
#include "manager/api/fields.h"

/* Large enough that a policy's own limit is what gets quoted; small enough not to overflow. */
#define LARGEST_NUMBER INT64_C(100000000000)

typedef void handler_fn(struct http_request *request);

handler_fn native_health, native_ready, native_openapi, native_whoami, native_policies;
handler_fn native_session_create, native_session_list, native_session_get, native_session_extend,
    native_session_delete, native_session_interrupt, native_session_restart,
    native_session_packages;
handler_fn native_run, native_execution_start, native_execution_get, native_execution_files;
handler_fn native_input_await, native_input_put;
handler_fn native_file_put, native_file_get, native_file_delete, native_file_describe,
    native_file_thumbnail;
handler_fn native_pools, native_pool_drain, native_reload, native_key_create, native_key_list,
    native_key_revoke, native_audit, native_usage, native_metrics;

/* A new {error: {code, message}}. */
json_t *native_error(const struct error *err);

/* The session that the path names. If there is none, this refuses the request and returns NULL. */
struct session *native_session(struct http_request *request);

/* Reads the fields that sessions and one-shot runs share, and the Idempotency-Key header. */
bool native_session_options(struct http_request *request, struct session_options *options,
                            struct error *err);

/* Whether the client asked for server-sent events. */
bool native_wants_events(const struct http_request *request);

/* Takes `data`. The stream begins with its first event, so that a refusal is still an HTTP error.
 */
void native_send_event(struct http_request *request, const char *name, json_t *data);

/* Finishes the request with a last event, or else with the error. `data` is NULL if that is set. */
void native_end_events(struct http_request *request, const char *name, json_t *data,
                       const struct error *err);
