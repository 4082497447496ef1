/* The Open WebUI door: /open-webui, which speaks the protocol of its Open Terminal.
 *
 * Each user whom the key asserts has one named session, and each of their chats a context in it.
 * The model's tools are what tools.json lists. The sidebar's routes are fixed by the client. */
#pragma once

#include "manager/api/api.h"
#include "manager/api/fields.h"
#include "manager/session/files.h"

#define WEBUI_SESSION "open-webui"
#define WEBUI_LARGEST_READ (4 * MIB)

typedef void webui_handler(struct http_request *request);

/* workspace.c: the user's session. */

typedef void webui_step(struct http_request *request, struct session *session);

/* Runs `step`, which must finish the request, once the user has a session. Refuses the request if
 * it names no user, or if there can be no session. */
void webui_with_session(struct http_request *request, webui_step *step);

/* The user's session, if there is one yet; or NULL. */
struct session *webui_session(const struct http_request *request);

/* False, with the request refused, if it names no user. */
bool webui_user_check(struct http_request *request);

struct file_request webui_file(const struct http_request *request, struct session *session,
                               const char *path);

/* A string that the JSON body or the query must have. NULL, with the request refused, if not. */
const char *webui_field(struct http_request *request, const char *name);
const char *webui_query(struct http_request *request, const char *name);

/* entries.c */

json_t *webui_entry(const struct file_entry *entry);
json_t *webui_written(const struct file_entry *entry);

/* By its name's ending; application/octet-stream if that says nothing. */
const char *webui_media_type(const char *path);

/* Lines `first` to `last`, counted from 1, of a text file. NULL, with `err` set, for other files.
 */
json_t *webui_lines(const char *path, struct span contents, int64_t first, int64_t last,
                    struct error *err);

/* discovery.c: none of these starts a sandbox. */
webui_handler webui_health, webui_config, webui_tools, webui_system, webui_cwd;

/* sidebar.c */
webui_handler webui_list, webui_read, webui_view, webui_upload, webui_mkdir, webui_delete,
    webui_move, webui_archive;

/* search.c */
webui_handler webui_search, webui_matches;

/* code_tools.c */
webui_handler webui_run_python, webui_run_javascript, webui_run_command;

/* file_tools.c */
webui_handler webui_describe_file, webui_list_files, webui_read_file, webui_write_file,
    webui_display_file;
