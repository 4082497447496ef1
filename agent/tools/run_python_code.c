#include "agent/client/interrupt.h"
#include "agent/client/json_file.h"
#include "agent/tools/tool.h"
#include "common/paths.h"
#include "common/units.h"

/* In bytes: what the model is given, and what the thread keeps for an export. */
enum { MODEL_OUTPUT = 12 * 1024, MODEL_ERRORS = 4 * 1024, KEPT_OUTPUT = 128 * 1024 };
enum { MAX_FILES_NAMED = 30, MAX_SAVED_FIGURES = 8 };

struct cell {
    const struct toolbox *toolbox;
    json_t *charts, *results; /* as the thread keeps them */
    struct text shown;        /* the results in words */
};

static void cell_take_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    const struct cell *cell = arg;

    observe(cell->toolbox->observer, on_output, is_stderr, text, length);
}

/* Saves it for the user, and a copy for the thread, which must outlast the user's tidying. */
static json_t *cell_save_chart(struct cell *cell, const struct chart *chart)
{
    scoped_free char *name =
        xasprintf("%s.%s", client_new_idempotency_key().text, chart->extension);
    scoped_free char *copy = xasprintf("%s/%s", cell->toolbox->workspace->store, name);
    struct error err;

    if (!path_write(copy, chart->bytes, chart->size, 0600, &err)) {
        observe(cell->toolbox->observer, on_notice, err.text);
        return NULL;
    }
    scoped_free char *path = chart_save(chart, &err);
    json_t *entry = json_pack("{ss ss}", "mime", chart->mime, "copy", name);

    if (!path)
        observe(cell->toolbox->observer, on_notice, err.text);
    json_set_text(entry, "path", path ? path : copy);
    json_array_append_new(cell->charts, entry);
    observe(cell->toolbox->observer, on_chart, path ? path : copy, chart);
    text_format(&cell->shown, "Chart saved for the user as %s\n", path ? path : copy);
    if (equal(chart->mime, PLOTLY_MIME))
        text_add(&cell->shown, "That is only Plotly's JSON. For a page that the user can open, "
                               "call fig.write_html() and then download_file.\n");
    return entry;
}

static json_t *abridged(const char *bytes, size_t length)
{
    scoped_text text = {0};

    text_add_abridged(&text, bytes, length, KEPT_OUTPUT);
    return json_text(text.bytes, text.length);
}

static void cell_take_result(const json_t *bundle, void *arg)
{
    struct cell *cell = arg;
    const char *plain = json_get_text(bundle, "text/plain", "");
    scoped_chart chart = {0};
    json_t *saved = chart_from_bundle(&chart, bundle) ? cell_save_chart(cell, &chart) : NULL;

    if (!saved) {
        plain = json_get_text(bundle, "text/markdown", plain);
        text_format(&cell->shown, "%s\n", plain);
        cell_take_output(false, plain, strlen(plain), cell);
        cell_take_output(false, "\n", 1, cell);
    }
    json_array_append_new(cell->results, json_pack("{so sO*}", "text",
                                                   abridged(plain, strlen(plain)), "chart", saved));
}

/* Models often call savefig() and close(), which displays nothing. */
static void cell_take_saved_figures(struct cell *cell, const json_t *files)
{
    const json_t *file;
    size_t i;

    json_array_foreach(files, i, file) {
        const char *path = json_string_value(file);
        if (!path || !ends_with(path, ".png") || json_array_size(cell->charts) == MAX_SAVED_FIGURES)
            continue;
        scoped_free char *copy = workspace_copy_path(cell->toolbox->workspace, path);
        scoped_chart chart = {.mime = "image/png", .extension = "png"};
        struct error unreadable;
        if (copy && (chart.bytes = path_read(copy, 16 * MIB, &chart.size, &unreadable)))
            json_array_append_new(cell->results, json_pack("{ss sO*}", "text", path, "chart",
                                                           cell_save_chart(cell, &chart)));
    }
}

/* A model's text cannot hold NUL. */
static void add_section(struct text *text, const char *title, const char *bytes, size_t length,
                        size_t limit)
{
    size_t start = text->length;

    if (length == 0)
        return;
    text_add(text, title);
    text_add_abridged(text, bytes, length, limit);
    for (size_t i = start; i < text->length; i++) {
        if (text->bytes[i] == '\0')
            text->bytes[i] = ' ';
    }
    text_end_line(text);
}

static void add_field(struct text *text, const char *title, const json_t *string, size_t limit)
{
    add_section(text, title, json_string_value(string), json_string_length(string), limit);
}

static void explain_error(struct tool_result *result, const json_t *error)
{
    scoped_free char *headline = xasprintf("%s: %.2000s", json_get_text(error, "name", ""),
                                           json_get_text(error, "value", ""));

    add_field(&result->text, "", json_object_get(error, "traceback"), MODEL_ERRORS);
    if (!strstr(text_string(&result->text), headline))
        text_format(&result->text, "%s\n", headline);
    text_add(&result->summary, headline);
}

static void explain_execution(struct tool_result *result, const struct cell *cell,
                              const json_t *execution)
{
    const json_t *files = json_object_get(execution, "files");
    const json_t *error = json_object_get(execution, "error");
    struct text *text = &result->text;

    add_field(text, "", json_object_get(execution, "stdout"), MODEL_OUTPUT);
    add_section(text, "", cell->shown.bytes, cell->shown.length, MODEL_OUTPUT);
    add_field(text, "stderr:\n", json_object_get(execution, "stderr"), MODEL_ERRORS);
    result->failed = !equal(json_get_text(execution, "status", NULL), "ok");
    if (json_is_object(error))
        explain_error(result, error);
    else
        text_format(&result->summary, "%s in %s", result->failed ? "Stopped" : "Ran",
                    duration_text(json_get_integer(execution, "duration_ms", 0)).text);
    if (!json_get_flag(execution, "state_kept"))
        text_add(text, "Python was restarted: all variables are gone, but files remain.\n");
    if (interrupt_pending())
        text_add(text, "The user interrupted this cell.\n");
    for (size_t i = 0; i < MIN(json_array_size(files), MAX_FILES_NAMED); i++)
        add_field(text, "File written: ", json_array_get(files, i), MODEL_ERRORS);
    if (text->length == 0)
        text_add(text, "The cell ran and printed nothing.");
}

static json_t *kept_stream(const json_t *execution, const char *name)
{
    const json_t *stream = json_object_get(execution, name);

    return abridged(json_string_value(stream), json_string_length(stream));
}

static bool run_python_code(const struct toolbox *toolbox, const json_t *arguments,
                            struct tool_result *result, struct error *err)
{
    scoped_json *charts = json_array(), *results = json_array();
    struct cell cell = {.toolbox = toolbox, .charts = charts, .results = results};
    struct cell_listener listener = {cell_take_output, cell_take_result, &cell};

    observe(toolbox->observer, on_waiting, "Running");
    scoped_json *execution = lease_execute(&toolbox->workspace->lease,
                                           json_get_text(arguments, "code", ""), 0, &listener, err);
    if (execution) {
        const json_t *files = json_object_get(execution, "files");
        bool interrupted = interrupt_take(); /* what a stopped cell wrote is work too */

        workspace_keep(toolbox->workspace, files);
        if (interrupted)
            interrupt_raise();
        if (json_array_size(charts) == 0)
            cell_take_saved_figures(&cell, files);
        explain_execution(result, &cell, execution);
        json_object_set(result->details, "charts", charts);
        json_object_set_new(result->details, "cell",
                            json_pack("{sO? so so sO sO? sO?}", "status",
                                      json_object_get(execution, "status"), "stdout",
                                      kept_stream(execution, "stdout"), "stderr",
                                      kept_stream(execution, "stderr"), "results", results, "error",
                                      json_object_get(execution, "error"), "duration_ms",
                                      json_object_get(execution, "duration_ms")));
    }
    text_release(&cell.shown);
    return execution != NULL;
}

const struct tool run_python_code_tool = {
    .name = "run_python_code",
    .description =
        "Run a cell of Python in the sandbox, as in a notebook: variables last from cell "
        "to cell. Returns what it prints, its last value and any error. Figures are "
        "saved for the user.",
    .parameters = {{"code", "The Python code", true, {0}}},
    .needs_sandbox = true,
    .run = run_python_code,
};
