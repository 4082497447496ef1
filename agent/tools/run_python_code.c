#include "agent/tools/tool.h"
#include "clients/c/interrupt.h"
#include "clients/c/json_file.h"
#include "common/paths.h"
#include "common/picture.h"
#include "common/screen.h"
#include "common/units.h"

/* In bytes: what the model is given, and what the thread keeps for an export. */
enum { MODEL_OUTPUT = 12 * 1024, MODEL_ERRORS = 4 * 1024, KEPT_OUTPUT = 128 * 1024 };
enum { MAX_FILES_NAMED = 30, MAX_SAVED_FIGURES = 8 };

/* In bytes: a figure file that is larger gets a thumbnail, whatever its sides. */
enum { LARGE_FIGURE = 450 * 1000 };

struct cell {
    const struct toolbox *toolbox;
    json_t *charts, *results; /* as the thread keeps them */
    struct text shown;        /* the results in words */
    struct text problems;     /* with its files */
};

static void cell_take_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    const struct cell *cell = arg;

    observe(cell->toolbox->observer, on_output, is_stderr, text, length);
}

/* A copy for the thread, which must outlast the user's tidying. A new {mime, copy}, or NULL. */
static json_t *cell_copy_chart(const struct cell *cell, const struct chart *chart)
{
    scoped_free char *name =
        xasprintf("%s.%s", client_new_idempotency_key().text, chart->extension);
    scoped_free char *copy = xasprintf("%s/%s", cell->toolbox->workspace->store, name);
    struct error err;

    if (path_write(copy, chart->bytes, chart->size, 0600, &err))
        return json_pack("{s:s,s:s}", "mime", chart->mime, "copy", name);
    observe(cell->toolbox->observer, on_notice, err.text);
    return NULL;
}

static void cell_add_thumbnail(struct cell *cell, json_t *entry, const json_t *thumbnail)
{
    scoped_json *bundle = json_pack("{s:O*}", json_get_text(thumbnail, "mime", ""),
                                    json_object_get(thumbnail, "base64"));
    scoped_chart small = {0};

    if (!chart_from_bundle(&small, bundle))
        return;
    json_object_set_new(entry, "thumbnail", cell_copy_chart(cell, &small));
    text_format(&cell->shown, "%.200s\n", json_get_text(thumbnail, "note", ""));
}

/* Saves it for the user, and for the thread. `thumbnail` may be NULL. */
static json_t *cell_save_chart(struct cell *cell, const struct chart *chart,
                               const json_t *thumbnail)
{
    json_t *entry = cell_copy_chart(cell, chart);
    struct error err;

    if (!entry)
        return NULL;
    scoped_free char *copy =
        xasprintf("%s/%s", cell->toolbox->workspace->store, json_get_text(entry, "copy", ""));
    scoped_free char *path = chart_save(chart, &err);

    if (!path)
        observe(cell->toolbox->observer, on_notice, err.text);
    json_set_text(entry, "path", path ? path : copy);
    json_array_append_new(cell->charts, entry);
    observe(cell->toolbox->observer, on_chart, path ? path : copy, chart);
    text_format(&cell->shown, "Chart saved for the user as %s\n", path ? path : copy);
    if (json_array_size(cell->charts) > MAX_CHARTS_SHOWN)
        text_format(&cell->shown, "You are shown only a cell's first %d.\n", MAX_CHARTS_SHOWN);
    else
        cell_add_thumbnail(cell, entry, thumbnail);
    if (equal(chart->mime, PLOTLY_MIME))
        text_add(&cell->shown, "That is only Plotly's JSON. For a page that the user can open, "
                               "call fig.write_html() and then download_file.\n");
    return entry;
}

static json_t *abridged(const char *bytes, size_t length)
{
    scoped_free char *rendered = screen_render(bytes, length, &length);
    scoped_text text = {0};

    text_add_abridged(&text, rendered, length, KEPT_OUTPUT);
    return json_text(text.bytes, text.length);
}

static void cell_take_result(const json_t *bundle, void *arg)
{
    struct cell *cell = arg;
    const char *plain = json_get_text(bundle, "text/plain", "");
    scoped_chart chart = {0};
    json_t *saved = chart_from_bundle(&chart, bundle)
                        ? cell_save_chart(cell, &chart, json_object_get(bundle, THUMBNAIL_MIME))
                        : NULL;

    if (!saved) {
        plain = json_get_text(bundle, "text/markdown", plain);
        text_format(&cell->shown, "%s\n", plain);
        cell_take_output(false, plain, strlen(plain), cell);
        cell_take_output(false, "\n", 1, cell);
    }
    json_array_append_new(cell->results, json_pack("{s:o,s:O*}", "text",
                                                   abridged(plain, strlen(plain)), "chart", saved));
}

static void cell_take_saved_figure(struct cell *cell, const char *path)
{
    struct workspace *workspace = cell->toolbox->workspace;
    scoped_free char *copy = workspace_copy_path(workspace, path);
    scoped_chart chart = {.mime = "image/png", .extension = "png"};
    struct error err;

    if (!copy)
        return;
    chart.bytes = path_read(copy, 16 * MIB, &chart.size, &err);
    if (!chart.bytes) {
        text_format(&cell->shown, "%s is too large to show as a chart.\n", path);
        return;
    }
    bool is_large = chart.size > LARGE_FIGURE ||
                    picture_longest_side(chart.bytes, chart.size) > LONGEST_PICTURE_SIDE;
    scoped_json *thumbnail =
        is_large ? remote_get(&workspace->session, "thumbnails", path, &err) : NULL;

    json_array_append_new(cell->results, json_pack("{s:s,s:O*}", "text", path, "chart",
                                                   cell_save_chart(cell, &chart, thumbnail)));
}

/* Models often call savefig() and close(), which displays nothing. */
static void cell_take_saved_figures(struct cell *cell, const json_t *files)
{
    const json_t *file;
    size_t i, count = 0;

    json_array_foreach(files, i, file) {
        const char *path = json_string_value(file);
        if (path && ends_with(path, ".png") && ++count <= MAX_SAVED_FIGURES)
            cell_take_saved_figure(cell, path);
    }
    if (count > MAX_SAVED_FIGURES)
        text_format(&cell->shown,
                    "%zu more PNG files were not saved for the user as charts; "
                    "download_file delivers any.\n",
                    count - MAX_SAVED_FIGURES);
}

/* A model's text cannot hold NUL. */
static void add_section(struct text *text, const char *title, const char *bytes, size_t length,
                        size_t limit)
{
    scoped_free char *rendered = screen_render(bytes, length, &length);
    size_t start = text->length;

    if (length == 0)
        return;
    text_add(text, title);
    text_add_abridged(text, rendered, length, limit);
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
    if (json_array_size(files) > MAX_FILES_NAMED)
        text_format(text, "[and %zu more files]\n", json_array_size(files) - MAX_FILES_NAMED);
    add_section(text, "", cell->problems.bytes, cell->problems.length, MODEL_ERRORS);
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
    struct cell_listener listener = {
        .on_output = cell_take_output, .on_result = cell_take_result, .arg = &cell};

    observe(toolbox->observer, on_waiting, "Running");
    scoped_json *execution = remote_execute(
        &toolbox->workspace->session,
        &(struct cell_request){.code = json_get_text(arguments, "code", "")}, &listener, err);
    if (execution) {
        bool interrupted = interrupt_take(); /* what a stopped cell wrote is work too */

        workspace_keep(toolbox->workspace, execution, &cell.problems);
        if (interrupted)
            interrupt_raise();
        if (json_array_size(charts) == 0)
            cell_take_saved_figures(&cell, json_object_get(execution, "files"));
        explain_execution(result, &cell, execution);
        json_object_set(result->details, "charts", charts);
        json_object_set_new(result->details, "cell",
                            json_pack("{s:O?,s:o,s:o,s:O,s:O?,s:O?}", "status",
                                      json_object_get(execution, "status"), "stdout",
                                      kept_stream(execution, "stdout"), "stderr",
                                      kept_stream(execution, "stderr"), "results", results, "error",
                                      json_object_get(execution, "error"), "duration_ms",
                                      json_object_get(execution, "duration_ms")));
    }
    text_release(&cell.shown);
    text_release(&cell.problems);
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
