#include "agent/tools/cell_display.h"
#include "clients/c/arena_text.h"
#include "clients/c/interrupt.h"
#include "common/screen.h"
#include "common/units.h"

/* What the model is given: bytes of output and of errors, and names of files. */
enum { MODEL_OUTPUT = 12 * 1024, MODEL_ERRORS = 4 * 1024, MAX_FILES_NAMED = 30 };

/* A model's text cannot hold NUL. */
static void add_section(struct text *text, const char *title, struct span content, size_t limit)
{
    size_t start = text->length, length;
    scoped_free char *rendered = screen_render(content.bytes, content.size, &length);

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

static struct span span_of(const struct text *text)
{
    return (struct span){text_string(text), text->length};
}

static void explain_error(struct tool_result *result, const struct execution_error *error)
{
    scoped_free char *headline = xasprintf("%s: %.2000s", error->name.bytes, error->value.bytes);

    add_section(&result->text, "", error->traceback, MODEL_ERRORS);
    if (!strstr(text_string(&result->text), headline))
        text_format(&result->text, "%s\n", headline);
    text_add(&result->summary, headline);
}

/* The variables go with Python alone, or with the whole sandbox. */
static const char *loss_text(const struct remote_session *session)
{
    struct error err;
    scoped_session_facts *now = remote_inspect(session->client, session->facts->id, &err);

    if (now && !now->has_ended && equal(now->container, session->facts->container))
        return "Python was restarted: all variables are gone, but files remain.\n";
    return "All variables are gone. At your next call, the sandbox will again have the uploads and "
           "the files that earlier cells made.\n";
}

static void explain_execution(struct tool_result *result, const struct execution_reply *execution,
                              const struct cell_display *display, const struct text *file_problems)
{
    struct strings files = execution->files;
    struct text *text = &result->text;

    add_section(text, "", execution->output, MODEL_OUTPUT);
    add_section(text, "", span_of(&display->words), MODEL_OUTPUT);
    add_section(text, "stderr:\n", execution->errors, MODEL_ERRORS);
    result->failed = execution->end.status != EXECUTION_OK;
    if (execution->end.has_error)
        explain_error(result, &execution->end.error);
    else
        text_format(&result->summary, "%s in %s", result->failed ? "Stopped" : "Ran",
                    duration_text(execution->end.duration_ms).text);
    if (execution->variables == EXECUTION_LOST_VARIABLES) /* the error tells of a rollback */
        text_add(text, loss_text(&display->toolbox->workspace->session));
    if (interrupt_pending())
        text_add(text, "The user interrupted this cell.\n");
    for (size_t i = 0; i < MIN(files.count, MAX_FILES_NAMED); i++)
        add_section(text, "File written: ", span_of_text(files.items[i]), MODEL_ERRORS);
    if (files.count > MAX_FILES_NAMED)
        text_format(text, "[and %zu more files]\n", files.count - MAX_FILES_NAMED);
    add_section(text, "", span_of(file_problems), MODEL_ERRORS);
    if (text->length == 0)
        text_add(text, "The cell ran and printed nothing.");
}

static struct tool_products products_of(const struct execution_reply *execution,
                                        const struct cell_display *display)
{
    struct arena *arena = display->arena;
    struct kept_cell *cell = arena_array(arena, 1, sizeof *cell);
    const struct execution_end *end = &execution->end;

    *cell = (struct kept_cell){.end = *end,
                               .output = cell_display_keep(display, execution->output),
                               .errors = cell_display_keep(display, execution->errors),
                               .results = display->results,
                               .result_count = display->result_count};
    cell->end.status_name = arena_text(arena, end->status_name);
    cell->end.error.name = arena_span(arena, end->error.name);
    cell->end.error.value = arena_span(arena, end->error.value);
    cell->end.error.traceback = arena_span(arena, end->error.traceback);
    return (struct tool_products){
        .charts = display->charts, .chart_count = display->chart_count, .cell = cell};
}

static bool run_python_code(const struct toolbox *toolbox, const json_t *arguments,
                            struct tool_result *result, struct error *err)
{
    __attribute__((cleanup(cell_display_finish))) struct cell_display display = {
        .toolbox = toolbox, .arena = result->arena};
    struct cell_listener listener = cell_display_listener(&display);
    struct cell_request cell = {.code = json_get_text(arguments, "code", "")};
    scoped_text file_problems = {0};

    observe(toolbox->observer, on_waiting, "Running");
    scoped_execution_reply *execution =
        remote_execute(&toolbox->workspace->session, &cell, &listener, err);
    if (!execution)
        return false;

    bool interrupted = interrupt_take(); /* what a stopped cell wrote is work too */
    workspace_keep(toolbox->workspace, execution, &file_problems);
    cell_display_save_pages(&display);
    if (interrupted)
        interrupt_raise();
    if (display.chart_count == 0)
        cell_display_saved_figures(&display, execution->files);
    explain_execution(result, execution, &display, &file_problems);
    result->products = products_of(execution, &display);
    return true;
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
