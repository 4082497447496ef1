/* The native API's handlers. routes.c lists them, and openapi.json describes them. */
#pragma once

#include "manager/api/api.h"
#include "manager/api/fields.h"
#include "manager/session/listing.h"

/* Large enough that a policy's own limit is what gets quoted; small enough not to overflow. */
#define LARGEST_NUMBER INT64_C(100000000000)

enum { SHELL_SIGNAL_BASE = 128 }; /* an exit_code after a signal is this plus its number */

typedef void handler_fn(struct http_request *request);

handler_fn native_health, native_ready, native_openapi, native_whoami, native_policies;
handler_fn native_session_create, native_session_list, native_session_get, native_session_extend,
    native_session_pause, native_session_resume, native_session_sleep, native_session_delete,
    native_session_packages;
handler_fn native_preview_create, native_previews_revoke, native_token_create;
handler_fn native_session_fork, native_checkpoint_create, native_checkpoint_list,
    native_checkpoint_get, native_checkpoint_delete;
handler_fn native_context_create, native_context_list, native_context_interrupt,
    native_context_restart, native_context_delete, native_session_interrupt, native_session_restart;
handler_fn native_command_start, native_command_list, native_command_follow, native_command_signal,
    native_command_input;
handler_fn native_run, native_execution_start, native_execution_get, native_execution_interrupt,
    native_execution_files;
handler_fn native_program_run;
handler_fn native_input_await, native_input_put;
handler_fn native_file_put, native_file_get, native_file_delete, native_file_describe,
    native_file_thumbnail, native_plotly_get, native_archive_put, native_archive_get;
handler_fn native_pools, native_pool_drain, native_reload, native_key_create, native_key_list,
    native_key_revoke, native_audit, native_usage, native_metrics;

/* A new {error: {code, message}}. */
json_t *native_error(const struct error *err);

json_t *native_session_describe(const struct session_info *session);

/* The session that the path names. If there is none, this refuses the request and returns NULL. */
struct session *native_session(struct http_request *request);

/* `*ms` stays as it was if the field is missing. */
bool native_seconds_read(const json_t *body, const char *name, int64_t *ms, struct error *err);

/* From the parameters order, cursor and limit. */
bool native_page_read(const struct http_request *request, struct page_request *wanted,
                      struct error *err);

/* Reads the fields that sessions and one-shot runs share, and the Idempotency-Key header. */
bool native_session_options(struct http_request *request, struct session_options *options,
                            struct error *err);

/* The bytes in a body's "base64", if it has that. */
bool native_input_read(const json_t *body, struct span *bytes, struct arena *arena,
                       struct error *err);

/* Whether the client asked for server-sent events. */
bool native_wants_events(const struct http_request *request);

/* Takes `data`. The stream begins with its first event, so that a refusal is still an HTTP error.
 */
void native_send_event(struct http_request *request, const char *name, json_t *data);
void native_send_output(struct http_request *request, bool is_stderr, struct span text);

/* For a sender that paces itself, before its first event. `sent` is as in `struct http_stream`. */
void native_begin_events(struct http_request *request, void (*sent)(size_t size, void *arg),
                         void *arg);

/* Finishes the request with a last event, or else with the error. `data` is NULL if that is set. */
void native_end_events(struct http_request *request, const char *name, json_t *data,
                       const struct error *err);
