/* The code interpreter: cells, answered with a line of JSON for each event. */
#include "common/units.h"
#include "common/wire/timer.h"
#include "manager/api/e2b/e2b.h"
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

/* E2B shows a string without its quotes. */
static struct span without_quotes(struct span text)
{
    bool is_quoted = text.size >= 2 && (*text.bytes == '\'' || *text.bytes == '"') &&
                     text.bytes[text.size - 1] == *text.bytes;

    return is_quoted ? (struct span){text.bytes + 1, text.size - 2} : text;
}

static void result_send(const struct cell_result *result, void *arg)
{
    json_t *line = json_pack("{s:b}", "is_main_result", result->is_main), *contents;
    json_t *extra = json_object();
    const char *mime;

    json_object_foreach(result->bundle, mime, contents) {
        if (format_name(mime))
            json_object_set(line, format_name(mime), contents);
        else if (!equal(mime, TABLE_MIME))
            json_object_set(extra, mime, contents);
    }
    json_object_set_new(line, "extra", extra);
    if (result->table_values)
        json_object_set(line, "data", result->table_values);
    if (result->text.size > 0)
        json_object_set_new(line, "text", json_span(without_quotes(result->text)));
    line_send(arg, "result", line);
}

static void cell_free(struct running_cell *cell)
{
    event_free(cell->begin);
    free(cell);
}

static bool sandbox_survives(const struct http_request *request, struct error *err)
{
    const struct session *session = session_find(api_of(request)->sessions, api_caller(request),
                                                 api_granted_session_id(request), err);

    return (session && session_is_live(session, err)) ||
           error_prefix(err, "the sandbox was killed while the request was in progress");
}

static void outcome_send(struct running_cell *cell, const struct outcome *outcome)
{
    const struct exception *error = &outcome->error;

    if (outcome->status != STATUS_OK)
        line_send(cell, "error",
                  JSON_OBJECT_OF({
                      {"name", json_span(error->name)},
                      {"value", json_span(error->value)},
                      {"traceback", json_span(error->traceback)},
                  }));
    line_send(cell, "number_of_executions",
              json_pack("{s:I}", "execution_count", (json_int_t)outcome->execution_count));
    line_send(cell, "end_of_execution", json_object());
}

/* If the sandbox has gone, the reply is cut off, which is how the SDKs expect to find out. */
static void cell_done(struct cell_reply *reply, const struct error *err, void *arg)
{
    struct running_cell *cell = arg;
    struct error ended;

    if (err || !sandbox_survives(cell->request, &ended)) {
        http_reply_error(cell->request, err ? err : &ended);
    } else {
        outcome_send(cell, &reply->outcome);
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
    json_t *code = NULL;

    if (!field_required(body, "code", err) || !field_json(body, "code", JSON_STRING, &code, err) ||
        !field_string(body, "context_id", &cell->context, err) ||
        !e2b_language_read(body, &cell->language, err) ||
        !field_json(body, "env_vars", JSON_OBJECT, &cell->env, err))
        return false;
    cell->code = json_string_value(code);
    cell->code_size = json_string_length(code);
    return true;
}

void e2b_execute(struct http_request *request)
{
    static const struct execution_handler handler = {cell_output, result_send, cell_done};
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
