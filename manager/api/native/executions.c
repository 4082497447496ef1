/* Executions, as one JSON reply or as server-sent events. Each callback's argument is the request.
 */
#include "manager/api/native/native.h"
#include "manager/session/run.h"

static void started(const char *id, void *arg)
{
    native_send_event(arg, "started", json_pack("{s:s}", "id", id));
}

static void output(bool is_stderr, const char *text, size_t size, void *arg)
{
    native_send_output(arg, is_stderr, (struct span){text, size});
}

static void result(const struct cell_result *shown, void *arg)
{
    native_send_event(arg, "result", json_incref(shown->bundle));
}

/* Takes `execution`, which is NULL when `err` is set. */
static void execution_reply(struct http_request *request, json_t *execution,
                            const struct error *err)
{
    if (native_wants_events(request))
        native_end_events(request, "execution", execution, err);
    else if (!api_refused(request, err))
        http_reply_json(request, 200, execution);
}

static void cell_done(struct cell_reply *reply, const struct error *err, void *arg)
{
    execution_reply(arg, reply ? cell_reply_document(reply) : NULL, err);
}

static void run_done(const struct run_reply *reply, const struct error *err, void *arg)
{
    execution_reply(arg, reply ? run_reply_document(reply) : NULL, err);
}

static const struct execution_handler *cell_handler_for(const struct http_request *request)
{
    static const struct execution_handler as_events = {output, result, cell_done};
    static const struct execution_handler as_reply = {.done = cell_done};

    return native_wants_events(request) ? &as_events : &as_reply;
}

static const struct run_handler *run_handler_for(const struct http_request *request)
{
    static const struct run_handler as_events = {started, output, result, run_done};
    static const struct run_handler as_reply = {.done = run_done};

    return native_wants_events(request) ? &as_events : &as_reply;
}

static bool cell_read(const json_t *body, struct cell *cell, struct error *err)
{
    json_t *code = NULL;
    bool valid = field_required(body, "code", err) &&
                 field_json(body, "code", JSON_STRING, &code, err) &&
                 field_string(body, "language", &cell->language, err) &&
                 field_string(body, "context", &cell->context, err) &&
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
    static const char *const names[] = {"code",       "language",      "context",
                                        "timeout_ms", "accepts_input", NULL};
    struct session *session = native_session(request);
    struct execution_watch *watch = NULL;
    struct cell cell = {0};
    struct error err;

    if (!session)
        return;
    if (fields_known(http_json(request), names, &err) &&
        cell_read(http_json(request), &cell, &err) &&
        field_boolean(http_json(request), "accepts_input", &cell.accepts_input, &err) &&
        api_idempotency_key(request, &cell.idempotency_key, &err))
        watch = execution_start(session, api_caller(request), &cell, cell_handler_for(request),
                                request, &err);
    if (watch && native_wants_events(request))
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
                                     cell_handler_for(request), request, &err),
                    &err);
}

static void run_abandoned(void *arg)
{
    run_cancel(arg);
}

void native_run(struct http_request *request)
{
    static const char *const names[] = {"code",
                                        "policy",
                                        "timeout_ms",
                                        "memory_mb",
                                        "allowed_imports",
                                        "env",
                                        "return_files",
                                        "language",
                                        "context",
                                        "network",
                                        "user",
                                        NULL};
    json_t *body = http_json(request);
    struct run_request wanted = {0};
    struct run *run = NULL;
    struct error err;

    if (fields_known(body, names, &err) && cell_read(body, &wanted.cell, &err) &&
        native_session_options(request, &wanted.session, &err) &&
        field_boolean(body, "return_files", &wanted.return_files, &err))
        run = run_start(api_of(request)->sessions, api_caller(request), &wanted,
                        run_handler_for(request), request, &err);
    if (run)
        http_on_abandoned(request, run_abandoned, run);
    else
        http_reply_error(request, &err);
}

void native_execution_interrupt(struct http_request *request)
{
    struct session *session = native_session(request);
    struct error err;

    if (session)
        api_reply_no_content(execution_interrupt(session, api_caller(request),
                                                 http_parameter(request, "execution"), &err)
                                 ? NULL
                                 : &err,
                             request);
}
