/* The code interpreter: cells, answered with a line of JSON for each event, and contexts. */
#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/api/e2b/e2b.h"
#include "manager/session/contexts.h"
#include "manager/session/execution.h"

/* A refusal from the sandbox can be an HTTP error only before the reply begins, yet a client will
 * not wait long for it to begin. */
enum { REPLY_BEGINS_MS = 250 };

struct running_cell {
    struct http_request *request;
    struct execution_watch *watch;
    struct event *begin;
};

static void reply_begin(evutil_socket_t fd, short what, void *arg)
{
    static const struct http_stream lines = {.content_type = "application/x-ndjson", .length = -1};
    const struct running_cell *cell = arg;

    if (!http_stream_has_begun(cell->request))
        http_stream_begin(cell->request, 200, &lines);
}

/* Takes `fields`. The line is ASCII, since some clients also split lines at U+2028 and the like. */
static void line_send(struct running_cell *cell, const char *type, json_t *fields)
{
    json_object_set_new(fields, "type", json_string(type));
    scoped_free char *line = json_dumps(fields, JSON_COMPACT | JSON_ENSURE_ASCII);

    json_decref(fields);
    reply_begin(-1, 0, cell);
    http_stream_write(cell->request, line, strlen(line));
    http_stream_write(cell->request, "\n", 1);
}

static void cell_output(bool is_stderr, const char *text, size_t size, void *arg)
{
    line_send(arg, is_stderr ? "stderr" : "stdout",
              json_pack("{s:o,s:I}", "text", json_text(text, size), "timestamp",
                        (json_int_t)wall_ms() * 1000000));
}

static const char *format_name(const char *mime)
{
    static const struct {
        const char *mime, *name;
    } formats[] = {
        {"text/plain", "text"},
        {"text/html", "html"},
        {"text/markdown", "markdown"},
        {"text/latex", "latex"},
        {"image/svg+xml", "svg"},
        {"image/png", "png"},
        {"image/jpeg", "jpeg"},
        {"application/pdf", "pdf"},
        {"application/json", "json"},
        {"application/javascript", "javascript"},
        {"application/vnd.e2b.chart+json", "chart"},
    };

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (equal(mime, formats[i].mime))
            return formats[i].name;
    }
    return NULL;
}

static void cell_result(json_t *bundle, bool is_main, void *arg)
{
    json_t *result = json_pack("{s:b}", "is_main_result", is_main), *value;
    scoped_json *extra = json_object();
    const char *mime;

    json_object_foreach(bundle, mime, value) {
        if (equal(mime, "application/vnd.paddock.table+json"))
            json_object_set(result, "data", json_object_get(value, "data"));
        else if (format_name(mime))
            json_object_set(result, format_name(mime), value);
        else
            json_object_set(extra, mime, value);
    }
    json_object_set(result, "extra", extra);

    /* E2B shows a string without its quotes. */
    const char *text = json_get_text(result, "text", "");
    size_t length = strlen(text);
    if (length >= 2 && strchr("'\"", text[0]) && text[length - 1] == text[0])
        json_object_set_new(result, "text", json_text(text + 1, length - 2));
    line_send(arg, "result", result);
}

static void cell_free(struct running_cell *cell)
{
    event_free(cell->begin);
    free(cell);
}

static bool sandbox_survives(const struct http_request *request, struct error *err)
{
    const struct session *session = session_find(api_of(request)->sessions, api_caller(request),
                                                 http_header(request, "E2b-Sandbox-Id"), err);

    return (session && session_is_live(session, err)) ||
           error_prefix(err, "the sandbox was killed while the request was in progress");
}

/* If the sandbox has gone, the reply is cut off, which is how the SDKs expect to find out. */
static void cell_done(json_t *execution, const struct error *err, void *arg)
{
    struct running_cell *cell = arg;
    json_t *error = json_object_get(execution, "error");
    struct error ended;

    if (err || !sandbox_survives(cell->request, &ended)) {
        http_reply_error(cell->request, err ? err : &ended);
    } else {
        if (json_is_object(error))
            line_send(cell, "error", json_copy(error));
        line_send(cell, "number_of_executions",
                  json_pack("{s:I}", "execution_count",
                            (json_int_t)json_get_integer(execution, "execution_count", 0)));
        line_send(cell, "end_of_execution", json_object());
        http_stream_end(cell->request, true);
    }
    cell_free(cell);
}

static void cell_abandoned(void *arg)
{
    execution_watch_cancel(((struct running_cell *)arg)->watch, true);
    cell_free(arg);
}

static bool cell_read(const json_t *body, struct cell *cell, struct error *err)
{
    const char *language = NULL;
    json_t *code = NULL;

    if (!field_required(body, "code", err) || !field_json(body, "code", JSON_STRING, &code, err) ||
        !field_string(body, "context_id", &cell->context, err) ||
        !field_string(body, "language", &language, err) ||
        !field_json(body, "env_vars", JSON_OBJECT, &cell->env, err))
        return false;
    cell->code = json_string_value(code);
    cell->code_size = json_string_length(code);
    if (language && cell->context)
        return error_set(err, ERR_INVALID, "give a context or a language, not both");
    if (equal(language, "bash"))
        cell->context = language;
    return !language || context_language_check(language, err);
}

void e2b_execute(struct http_request *request)
{
    static const struct execution_handler handler = {cell_output, cell_result, cell_done};
    struct session *session = e2b_running_sandbox(request);
    struct cell wanted = {.chart_data = true};
    struct error err;

    if (!session)
        return;
    struct running_cell *cell = xcalloc(1, sizeof *cell);
    cell->request = request;
    cell->begin = evtimer_new(http_loop(request), reply_begin, cell);
    if (cell_read(http_json(request), &wanted, &err))
        cell->watch = execution_start(session, api_caller(request), &wanted, &handler, cell, &err);
    if (cell->watch) {
        timer_start(cell->begin, REPLY_BEGINS_MS);
        http_on_abandoned(request, cell_abandoned, cell);
    } else {
        cell_done(NULL, &err, cell);
    }
}

static json_t *context_describe(const json_t *context)
{
    return json_pack("{s:s,s:s,s:s}", "id", json_get_text(context, "id", ""), "language",
                     json_get_text(context, "language", ""), "cwd",
                     json_get_text(context, "folder", ""));
}

static void context_created(json_t *reply, const struct error *err, void *arg)
{
    scoped_json *context = context_describe(json_object_get(reply, "context"));

    api_reply_relayed.done(context, err, arg);
}

void e2b_context_create(struct http_request *request)
{
    static const struct call_handler handler = {.done = context_created};
    struct session *session = e2b_running_sandbox(request);
    const char *language = "python", *folder = NULL;
    struct operation *operation = NULL;
    struct error err;

    if (!session)
        return;
    if (field_string(http_json(request), "language", &language, &err) &&
        field_string(http_json(request), "cwd", &folder, &err))
        operation =
            context_create(session, api_caller(request), language, folder, &handler, request, &err);
    api_await(request, operation, &err);
}

static void contexts_listed(json_t *reply, const struct error *err, void *arg)
{
    scoped_json *contexts = json_array();
    const json_t *context;
    size_t index;

    json_array_foreach(json_object_get(reply, "contexts"), index, context)
        json_array_append_new(contexts, context_describe(context));
    api_reply_relayed.done(contexts, err, arg);
}

void e2b_context_list(struct http_request *request)
{
    static const struct call_handler handler = {.done = contexts_listed};
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request, context_list(session, api_caller(request), &handler, request, &err),
                  &err);
}

void e2b_context_restart(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  context_restart(session, api_caller(request), http_parameter(request, "context"),
                                  &api_reply_no_content, request, &err),
                  &err);
}

void e2b_context_remove(struct http_request *request)
{
    struct session *session = e2b_running_sandbox(request);
    struct error err;

    if (session)
        api_await(request,
                  context_remove(session, api_caller(request), http_parameter(request, "context"),
                                 &api_reply_no_content, request, &err),
                  &err);
}
