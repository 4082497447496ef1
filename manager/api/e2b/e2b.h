/* The E2B doors: what the stock SDKs send to E2B's API, to a sandbox's envd, and to its code
 * interpreter, all on one port. routes.c lists the handlers.
 *
 * A sandbox is a session, and its template is the alias of that session's policy. */
#pragma once

#include "manager/api/api.h"
#include "manager/api/fields.h"
#include "manager/session/files.h"
#include "manager/session/processes.h"

/* The SDKs choose their features by this. */
/* The SDKs build a port's address from this. It never resolves, and says why. */
#define NO_PORTS_DOMAIN "paddock-exposes-no-ports.invalid"
#define ENVD_VERSION "0.6.4"

/* A file's metadata is kept in the extended attributes that have this prefix. */
#define METADATA_PREFIX "e2b."

enum { DEFAULT_TIMEOUT_S = 300, LONGEST_TIMEOUT_S = INT32_MAX };

typedef void e2b_handler_fn(struct http_request *request);

e2b_handler_fn e2b_create, e2b_connect, e2b_info, e2b_list, e2b_kill, e2b_set_timeout, e2b_pause,
    e2b_set_retention, e2b_set_network, e2b_metrics, e2b_fork;
e2b_handler_fn e2b_snapshot_create, e2b_snapshot_list, e2b_snapshot_delete;
e2b_handler_fn e2b_health, e2b_download, e2b_upload;
e2b_handler_fn e2b_execute, e2b_context_create, e2b_context_list, e2b_context_restart,
    e2b_context_remove;
e2b_handler_fn e2b_stat, e2b_list_folder, e2b_make_folder, e2b_move, e2b_remove;
e2b_handler_fn e2b_watch, e2b_watcher_create, e2b_watcher_read, e2b_watcher_remove;
e2b_handler_fn e2b_command_start, e2b_command_connect, e2b_command_list, e2b_command_signal,
    e2b_command_resize, e2b_input_send, e2b_input_stream, e2b_input_close;

/* errors.c: the `refuse` of the API's door and of a sandbox's, and the form that they share. */

void e2b_api_refuse(struct http_request *request, int status, const struct error *err);
void e2b_sandbox_refuse(struct http_request *request, int status, const struct error *err);
void e2b_refuse_with(struct http_request *request, int status, const char *message);

/* Whether an admitted caller named a path that is read-only or closed to it. That is answered as an
 * invalid argument: the SDKs have no type for a 403, so frameworks do not pass one to the model. */
bool e2b_path_is_denied(const struct http_request *request, const struct error *err);

/* access.c */

/* For both kinds of route: an API key, or else a sandbox's access token or a signature. */
bool e2b_admit(struct http_request *request, const struct http_route *route, struct error *err);

/* The live session that the path names. If there is none, these refuse and return NULL. */
struct session *e2b_sandbox(struct http_request *request);

/* Or asleep, which is a pause without memory. */
bool e2b_is_paused(const struct session *session);

/* The session that the token or signature is for, if it is running or would wake on use. */
struct session *e2b_running_sandbox(struct http_request *request);

/* options.c: each refuses what a sandbox here cannot be. */

json_int_t e2b_cpu_count(const struct limits *limits);

/* Once `options` has its policy. The caller releases its narrowing, even after a failure. */
bool e2b_network_read(struct http_request *request, struct session_options *options,
                      struct error *err);
void e2b_network_describe(const struct session *session, json_t *sandbox);
bool e2b_drops_memory(const json_t *body, const char *field);
bool e2b_retention_read(const json_t *body, int64_t *limit_ms, struct error *err);

/* For a new sandbox. */
bool e2b_options_read(struct http_request *request, struct session_options *options,
                      struct error *err);

/* contexts.c */

/* The optional "language", which E2B's own examples spell "js" for JavaScript. */
bool e2b_language_read(const json_t *body, const char **language, struct error *err);

/* files.c */

/* With the path in a field of `message`. False if the request was refused. */
bool e2b_file_of(struct http_request *request, const json_t *message, const char *field,
                 struct file_request *file);

/* A new EntryInfo, and a new object of its metadata alone, or NULL if it has none. */
json_t *e2b_entry(const struct file_entry *entry);
json_t *e2b_metadata(const struct file_entry *entry);

/* commands.c */

/* With the "process" of `message`. False if the request was refused. */
bool e2b_command_of(struct http_request *request, const json_t *message,
                    struct command_selector *which);
