#include <ctype.h>

#include "agent/core/exchange.h"
#include "agent/core/export.h"
#include "agent/core/figures.h"
#include "agent/core/markdown.h"
#include "agent/core/software.h"
#include "agent/tools/data_folder.h"
#include "clients/c/remote.h"
#include "clients/c/save.h"

#define NO_NETWORK "tried a connection that the sandbox does not allow"

static const char preface[] =
    "**A model wrote this code, and it ran in a sandbox. Run here, it has your files, your network "
    "and no limits: read it first.** "
    "Cells that installed packages, or that the sandbox stopped, are kept as text.\n\n%s%s.";

/* What errors say when the sandbox stood in a cell's way. A cell may have caught and printed one.
 */
static const struct {
    const char *sign, *reason;
} obstacles[] = {
    {"has no network", NO_NETWORK},
    {"There is no DNS here", NO_NETWORK},
    {"cannot download from DuckDB", NO_NETWORK},
    {"failure in name resolution", NO_NETWORK},
    {"Name or service not known", NO_NETWORK},
    {"resolve host", NO_NETWORK},
    {"Network is unreachable", NO_NETWORK},
    {"Connection refused", NO_NETWORK},
    {"localhost is the sandbox's own", NO_NETWORK},
    {"ProxyError", NO_NETWORK},
    {"tunnel connection failed", NO_NETWORK},
    {"tunnel failed", NO_NETWORK},
    {"Read-only file system", "tried to write outside the workspace"},
    {"No space left on device", "filled the workspace"},
    {"processes and threads (limits.pids)", "reached the limit on processes"},
};

/* The cells run on copies, as they did in the sandbox, so that none can change a source. */
static const char setup_code[] =
    "# Copies the inputs to a scratch folder, and works there as the sandbox did in its home.\n"
    "# On another machine, put the inputs in data/ beside this notebook.\n"
    "import os\n"
    "import shutil\n"
    "import tempfile\n"
    "from pathlib import Path\n"
    "\n"
    "inputs = %s\n"
    "notebook_folder = globals().get(\"notebook_folder\", Path.cwd())\n"
    "os.chdir(tempfile.mkdtemp(prefix=\"paddock-\"))\n"
    "for name, source in inputs.items():\n"
    "    beside = notebook_folder / name\n"
    "    Path(name).parent.mkdir(parents=True, exist_ok=True)\n"
    "    shutil.copyfile(source if Path(source).exists() else beside, name)\n"
    "print(\"Files that the cells write go to\", Path.cwd())";

struct notebook {
    const struct thread *thread;
    json_t *cells;
    int executions;
};

static json_t *notebook_add(struct notebook *notebook, const char *type, const char *source)
{
    json_t *cell = json_pack("{s:s,s:o,s:{},s:s}", "cell_type", type, "id",
                             json_sprintf("cell-%zu", json_array_size(notebook->cells) + 1),
                             "metadata", "source", source);

    json_array_append_new(notebook->cells, cell);
    return cell;
}

static json_t *notebook_add_code(struct notebook *notebook, const char *code)
{
    json_t *cell = notebook_add(notebook, "code", code);

    json_object_set_new(cell, "execution_count", json_integer(++notebook->executions));
    json_object_set_new(cell, "outputs", json_array());
    return cell;
}

static void notebook_add_preface(struct notebook *notebook)
{
    const char *software = notebook->thread->software;
    scoped_free char *words =
        xasprintf(preface, software ? "It ran on " : "",
                  software ? software : "The versions that it ran on were not recorded");

    notebook_add(notebook, "markdown", words);
}

static void notebook_add_setup(struct notebook *notebook)
{
    const struct workspace_record *workspace = notebook->thread->workspace;
    scoped_json *inputs = json_object();

    for (size_t i = 0; i < workspace->upload_count; i++) {
        const struct upload *upload = &workspace->uploads[i];
        scoped_free char *base = data_base(upload->root);
        json_object_set_new(inputs, remote_relative_path(upload->path),
                            json_sprintf("%s/%s", base, upload->name));
    }

    scoped_free char *literal = json_dumps(inputs, JSON_INDENT(4)); /* valid Python too */
    scoped_free char *code = xasprintf(setup_code, literal);
    notebook_add_code(notebook, code);
}

/* With the sandbox's home replaced by the working folder. */
static char *portable_code(const char *code)
{
    struct text portable = {0};

    for (const char *home = strstr(code, SANDBOX_HOME); home; home = strstr(code, SANDBOX_HOME)) {
        const char *rest = home + strlen(SANDBOX_HOME);
        bool is_home = !isalnum((unsigned char)*rest) && *rest != '_' && *rest != '-';
        text_add_bytes(&portable, code, (size_t)(home - code));
        text_add(&portable, is_home ? "." : SANDBOX_HOME);
        code = rest;
    }
    text_add(&portable, code);
    return text_take(&portable);
}

static json_t *display_output(const struct thread *thread, const struct kept_result *result)
{
    json_t *data =
        result->chart ? thread_read_bundle(thread, &result->chart->picture) : json_object();

    json_object_set_new(data, "text/plain", json_string(result->text.bytes));
    return json_pack("{s:s,s:o,s:{}}", "output_type", "display_data", "data", data, "metadata");
}

static void add_stream(json_t *outputs, const char *name, struct span text)
{
    if (text.size > 0)
        json_array_append_new(outputs, json_pack("{s:s,s:s,s:o}", "output_type", "stream", "name",
                                                 name, "text", json_span(text)));
}

static void add_outputs(json_t *cell, const struct thread *thread, const struct kept_cell *run)
{
    const struct execution_error *error = &run->end.error;
    json_t *outputs = json_object_get(cell, "outputs");

    add_stream(outputs, "stdout", run->output);
    add_stream(outputs, "stderr", run->errors);
    for (size_t i = 0; i < run->result_count; i++)
        json_array_append_new(outputs, display_output(thread, &run->results[i]));
    if (!run->end.has_error)
        return;
    json_array_append_new(outputs, json_pack("{s:s,s:s,s:s,s:[s]}", "output_type", "error", "ename",
                                             error->name.bytes, "evalue", error->value.bytes,
                                             "traceback", error->traceback.bytes));
    /* It may have set variables before it failed, so it runs again, and the run goes on. */
    json_object_set_new(cell, "metadata", json_pack("{s:[s]}", "tags", "raises-exception"));
}

static bool run_mentions(const struct kept_cell *run, const char *sign)
{
    return strcasestr(run->output.bytes, sign) || strcasestr(run->errors.bytes, sign) ||
           (run->end.has_error && strcasestr(run->end.error.value.bytes, sign));
}

/* Why the cell must not run outside a sandbox, where nothing would stop it; or NULL. */
static char *reason_to_keep_as_text(const char *code, const struct kept_cell *run)
{
    if (run->end.status != EXECUTION_OK && run->end.status != EXECUTION_ERROR)
        return xasprintf("ended as %s", run->end.status_name);
    if (software_is_installed_by(code))
        return xstrdup("installs packages");
    for (size_t i = 0; i < COUNT_OF(obstacles); i++) {
        if (run_mentions(run, obstacles[i].sign))
            return xstrdup(obstacles[i].reason);
    }
    return NULL;
}

static void notebook_add_run(struct notebook *notebook, const char *code,
                             const struct kept_cell *run)
{
    scoped_free char *portable = portable_code(code);
    scoped_free char *reason = reason_to_keep_as_text(code, run);
    scoped_text note = {0};

    if (!reason) {
        add_outputs(notebook_add_code(notebook, portable), notebook->thread, run);
        return;
    }
    text_format(&note, "# Not to be run again: this cell %s.\n%s", reason, portable);
    if (run->output.size > 0)
        text_format(&note, "\n\n# It printed:\n%s", run->output.bytes);
    notebook_add(notebook, "raw", note.bytes);
}

static void notebook_add_step(struct notebook *notebook, size_t index)
{
    const struct step *step = &notebook->thread->steps[index];
    const struct message *message = &step->message;

    if (step_is_question(step)) {
        scoped_free char *heading = xasprintf("## %s", message->text);
        notebook_add(notebook, "markdown", heading);
    } else if (message->role == ROLE_ASSISTANT && *message->text) {
        scoped_free char *words = markdown_without_sandbox_links(message->text);
        notebook_add(notebook, "markdown", words);
    }
    for (size_t i = 0; i < message->calls.count; i++) {
        const struct step *result = thread_result(notebook->thread, index, i);
        const char *code = json_get_text(message->calls.items[i].arguments, "code", "");
        if (result && result->products.cell)
            notebook_add_run(notebook, code, result->products.cell);
    }
}

/* Returns the place of the next question. */
static size_t notebook_add_exchange(struct notebook *notebook, size_t first)
{
    scoped_arena arena = {0};
    struct exchange exchange = exchange_at(notebook->thread, first, &arena);
    scoped_free char *warning = figures_warning(exchange.unsupported);

    for (size_t i = first; i < exchange.end; i++)
        notebook_add_step(notebook, i);
    if (warning) {
        scoped_free char *quoted = xasprintf("> **%s**", warning);
        notebook_add(notebook, "markdown", quoted);
    }
    return exchange.end;
}

char *export_notebook(const struct thread *thread)
{
    struct notebook notebook = {.thread = thread, .cells = json_array()};

    notebook_add_preface(&notebook);
    notebook_add_setup(&notebook);
    for (size_t first = 0; first < thread->step_count;)
        first = notebook_add_exchange(&notebook, first);

    scoped_json *document =
        json_pack("{s:o,s:{s:{s:s,s:s,s:s},s:{s:s}},s:i,s:i}", "cells", notebook.cells, "metadata",
                  "kernelspec", "name", "python3", "display_name", "Python 3", "language", "python",
                  "language_info", "name", "python", "nbformat", 4, "nbformat_minor", 5);
    scoped_free char *json = json_dumps(document, JSON_INDENT(1));
    return xasprintf("%s\n", json);
}
