/* Executions, as one JSON reply or as server-sent events. Each callback's argument is the request.
 */
#include "manager/api/native/native.h"
#include "manager/session/run.h"

static bool wants_events(const struct http_request *request)
{
    const char *accepted = http_header(request, "Accept");

    return accepted && strstr(accepted, "text/event-stream");
}

/* Takes `data`. The stream begins with its first event, so that a refusal is still an HTTP error.
 */
static void event_send(struct http_request *request, const char *name, json_t *data)
{
    static const struct http_stream events = {
        .content_type = "text/event-stream", .length = -1, .keep_alive = ": waiting\n\n"};
    scoped_free char *head = xasprintf("event: %s\ndata: ", name);

    if (!http_stream_has_begun(request))
        http_stream_begin(request, 200, &events);
    http_stream_write(request, head, strlen(head));
    http_stream_write_json(request, data);
    http_stream_write(request, "\n\n", 2);
    json_decref(data);
}

static void started(const char *id, void *arg)
{
    event_send(arg, "started", json_pack("{s:s}", "id", id));
}

static void output(bool is_stderr, const char *text, size_t size, void *arg)
{
    event_send(arg, is_stderr ? "stderr" : "stdout",
               json_pack("{s:o}", "text", json_text(text, size)));
}

static void result(json_t *bundle, bool is_main, void *arg)
{
    event_send(arg, "result", json_incref(bundle));
}

static void events_done(json_t *execution, const struct error *err, void *arg)
{
    if (err && !http_stream_has_begun(arg)) {
        http_reply_error(arg, err);
        return;
    }
    event_send(arg, err ? "error" : "execution", err ? native_error(err) : json_incref(execution));
    http_stream_end(arg, true);
}

static void reply_done(json_t *execution, const struct error *err, void *arg)
{
    api_reply_relayed.done(execution, err, arg);
}

static const struct run_handler *handler_for(const struct http_request *request)
{
    static const struct run_handler as_events = {started, {output, result, events_done}};
    static const struct run_handler as_reply = {.execution.done = reply_done};

    return wants_events(request) ? &as_events : &as_reply;
}

static bool cell_read(const json_t *body, struct cell *cell, struct error *err)
{
    json_t *code = NULL;
    bool valid = field_required(body, "code", err) &&
                 field_json(body, "code", JSON_STRING, &code, err) &&
                 field_number(body, "timeout_ms", 1, LARGEST_NUMBER, &cell->timeout_ms, err);

    cell->code = json_string_value(code);
    cell->code_size = json_string_length(code);
    return valid;
}

/* The cell runs on: its client may only have lost the connection, and can fetch it again. */
static void watch_abandoned(void *arg)
{
    execution_watch_cancel(arg, false);
}

static void watch_await(struct http_request *request, struct execution_watch *watch,
                        const struct error *err)
{
    if (watch)
        http_on_abandoned(request, watch_abandoned, watch);
    else
        http_reply_error(request, err);
}

void native_execution_start(struct http_request *request)
{
    static const char *const names[] = {"code", "timeout_ms", "accepts_input", NULL};
    struct session *session = native_session(request);
    struct execution_watch *watch = NULL;
    struct cell cell = {0};
    struct error err;

    if (!session)
        return;
    if (fields_known(http_json(request), names, &err) &&
        cell_read(http_json(request), &cell, &err) &&
        field_boolean(http_json(request), "accepts_input", &cell.accepts_input, &err) &&
        native_idempotency_key(request, &cell.idempotency_key, &err))
        watch = execution_start(session, api_caller(request), &cell,
                                &handler_for(request)->execution, request, &err);
    if (watch && wants_events(request))
        started(execution_watch_id(watch), request);
    watch_await(request, watch, &err);
}

void native_execution_get(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        watch_await(request,
                    execution_follow(session, api_caller(request),
                                     http_parameter(request, "execution"),
                                     &handler_for(request)->execution, request, &err),
                    &err);
}

static void run_abandoned(void *arg)
{
    run_cancel(arg);
}

void native_run(struct http_request *request)
{
    static const char *const names[] = {
        "code", "policy",       "timeout_ms", "memory_mb", "allowed_imports",
        "env",  "return_files", NULL};
    json_t *body = http_json(request);
    struct run_request wanted = {0};
    struct run *run = NULL;
    struct error err;

    if (fields_known(body, names, &err) && cell_read(body, &wanted.cell, &err) &&
        native_session_options(request, &wanted.session, &err) &&
        field_boolean(body, "return_files", &wanted.return_files, &err))
        run = run_start(api_of(request)->sessions, api_caller(request), &wanted,
                        handler_for(request), request, &err);
    if (run)
        http_on_abandoned(request, run_abandoned, run);
    else
        http_reply_error(request, &err);
}
