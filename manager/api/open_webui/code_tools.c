/* The tools that run code. A client that leaves, as when its user presses Stop, stops the code.
 *
 * Open WebUI shows a user no picture that a tool returns, and hands it to the model, which may be
 * one that takes only text. So each chart becomes a file, for display_file or read_file. */
#include "common/picture.h"
#include "manager/api/model_text.h"
#include "manager/api/open_webui/open_webui.h"
#include "manager/session/execution.h"

#define CHARTS WORKSPACE "/charts"

/* One call, from its cell to its reply. Either `watch` or `operation` is set. */
struct run {
    struct http_request *request;
    struct execution_watch *watch;
    struct operation *operation;
    struct cell_reply *reply;
    size_t next_result;
    json_t *charts, *notes;
};

static void run_free(struct run *run)
{
    cell_reply_release(run->reply);
    json_decref(run->charts);
    json_decref(run->notes);
    free(run);
}

static void run_abandoned(void *arg)
{
    struct run *run = arg;

    if (run->watch)
        execution_watch_cancel(run->watch, true);
    else
        operation_cancel(run->operation);
    run_free(run);
}

static const json_t *picture_of(const json_t *bundle)
{
    const json_t *png = json_object_get(bundle, "image/png");

    return png ? png : json_object_get(bundle, "image/jpeg");
}

static json_t *list_unless_empty(json_t *list)
{
    return json_array_size(list) > 0 ? json_incref(list) : NULL;
}

/* The model reads a summary of these, and would take the user to have seen them. */
static bool has_unsaved_chart(const struct cell_reply *reply)
{
    for (size_t i = 0; i < reply->result_count; i++) {
        const json_t *bundle = reply->results[i].bundle;
        if (!picture_of(bundle) && (json_object_get(bundle, "application/vnd.plotly.v1+json") ||
                                    json_object_get(bundle, "image/svg+xml")))
            return true;
    }
    return false;
}

static void run_answer(struct run *run)
{
    const struct outcome *outcome = &run->reply->outcome;

    if (json_array_size(run->charts) > 0)
        json_array_append_new(run->notes,
                              json_string("The user has not seen these charts. Show each with "
                                          "display_file, with inline set to true."));
    if (has_unsaved_chart(run->reply))
        json_array_append_new(
            run->notes,
            json_string("The user cannot see a Plotly figure or an SVG from a cell. Draw it with "
                        "matplotlib, or write it to a file that they can download."));
    if (outcome->status != STATUS_OK && outcome->execution_count == 1)
        json_array_append_new(
            run->notes, json_string("This was the first cell of a new interpreter. Variables from "
                                    "earlier messages, if any, are gone."));
    http_reply_json(run->request, 200,
                    JSON_OBJECT_OF({
                        {"status", json_string(execution_statuses[outcome->status])},
                        {"output", model_text_of_cell(run->reply)},
                        {"charts", list_unless_empty(run->charts)},
                        {"notes", list_unless_empty(run->notes)},
                    }));
    run_free(run);
}

static void chart_note_failure(const struct run *run, const struct error *err)
{
    json_array_append_new(run->notes, json_sprintf("A chart was not saved: %s.", err->text));
}

static void charts_advance(struct run *run);

static void chart_saved(const struct file_entry *entry, const struct error *err, void *arg)
{
    struct run *run = arg;

    if (err)
        chart_note_failure(run, err);
    else
        json_array_append_new(run->charts, json_string(entry->path));
    charts_advance(run);
}

/* False if it has no picture, or if that cannot be saved. */
static bool chart_save(struct run *run, const struct cell_result *result)
{
    static const struct upload_handler handler = {.done = chart_saved};
    bool is_png = json_object_get(result->bundle, "image/png") != NULL;
    size_t size = 0;
    scoped_free char *bytes = json_base64_decode(picture_of(result->bundle), &size);
    struct session *session = webui_session(run->request);
    struct error err;

    if (!bytes || !picture_mime(bytes, size) || !session)
        return false;
    scoped_free char *path = xasprintf(CHARTS "/%.8s-%zu.%s", run->reply->id.text, run->next_result,
                                       is_png ? "png" : "jpg");
    struct file_request file = webui_file(run->request, session, path);
    run->operation = file_write(&file, (int64_t)size, &handler, run, &err);
    if (!run->operation) {
        chart_note_failure(run, &err);
        return false;
    }
    operation_write(run->operation, bytes, size);
    operation_end(run->operation);
    return true;
}

static void charts_advance(struct run *run)
{
    while (run->next_result < run->reply->result_count) {
        if (chart_save(run, &run->reply->results[run->next_result++]))
            return;
    }
    run_answer(run);
}

static void cell_done(struct cell_reply *reply, const struct error *err, void *arg)
{
    struct run *run = arg;

    run->watch = NULL;
    if (api_refused(run->request, err)) {
        run_free(run);
    } else {
        run->reply = cell_reply_retain(reply);
        charts_advance(run);
    }
}

/* Reads a tool's text and its time limit. */
static bool arguments_read(struct http_request *request, const char *name, json_t **text,
                           int64_t *timeout_ms, struct error *err)
{
    json_t *body = http_json(request);
    int64_t timeout_s = 0;

    fields_note_ignored(request, (const char *[]){name, "timeout_s"}, 2);
    if (!field_required(body, name, err) || !field_json(body, name, JSON_STRING, text, err) ||
        !field_number(body, "timeout_s", 1, INT32_MAX, &timeout_s, err))
        return false;
    *timeout_ms = timeout_s * 1000;
    return true;
}

static void cell_run(struct http_request *request, struct session *session, const char *language)
{
    static const struct execution_handler handler = {.done = cell_done};
    struct cell cell = {.language = language, .chat = http_header(request, "X-Session-Id")};
    struct run *run = xcalloc(1, sizeof *run);
    json_t *code = NULL;
    struct error err;

    *run = (struct run){.request = request, .charts = json_array(), .notes = json_array()};
    if (arguments_read(request, "code", &code, &cell.timeout_ms, &err)) {
        cell.code = json_string_value(code);
        cell.code_size = json_string_length(code);
        run->watch = execution_start(session, api_caller(request), &cell, &handler, run, &err);
    }
    if (run->watch)
        http_on_abandoned(request, run_abandoned, run);
    else
        cell_done(NULL, &err, run);
}

static void python_step(struct http_request *request, struct session *session)
{
    cell_run(request, session, "python");
}

void webui_run_python(struct http_request *request)
{
    webui_with_session(request, python_step);
}

static void javascript_step(struct http_request *request, struct session *session)
{
    cell_run(request, session, "javascript");
}

void webui_run_javascript(struct http_request *request)
{
    webui_with_session(request, javascript_step);
}

static void command_done(const struct shell_result *result, const struct error *err, void *arg)
{
    if (!api_refused(arg, err))
        http_reply_json(arg, 200,
                        json_pack("{s:i,s:o}", "exit_code", result->exit.code, "output",
                                  model_text_of_command(result)));
}

static void command_abandoned(void *arg)
{
    shell_watch_cancel(arg);
}

static void command_step(struct http_request *request, struct session *session)
{
    static const struct shell_handler handler = {.done = command_done};
    struct shell_command command = {0};
    struct shell_watch *watch = NULL;
    json_t *line = NULL;
    struct error err;

    if (arguments_read(request, "command", &line, &command.timeout_ms, &err) &&
        field_string(http_json(request), "command", &command.line, &err))
        watch = shell_start(session, api_caller(request), &command, &handler, request, &err);
    if (watch)
        http_on_abandoned(request, command_abandoned, watch);
    else
        http_reply_error(request, &err);
}

void webui_run_command(struct http_request *request)
{
    webui_with_session(request, command_step);
}
