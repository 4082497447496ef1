#include <ctype.h>

#include "agent/core/export.h"
#include "clients/c/remote.h"
#include "clients/c/save.h"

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

static void notebook_add_setup(struct notebook *notebook)
{
    const struct workspace_record *workspace = notebook->thread->workspace;
    scoped_json *inputs = json_object();

    for (size_t i = 0; i < workspace->upload_count; i++) {
        const struct upload *upload = &workspace->uploads[i];
        json_object_set_new(inputs, remote_relative_path(upload->path),
                            json_sprintf("%s/%s", upload->root, upload->name));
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
    struct kept_picture picture = result->chart ? result->chart->picture : (struct kept_picture){0};
    const char *mime = picture.mime;
    json_t *data = json_pack("{s:s}", "text/plain", result->text.bytes);
    size_t size;
    scoped_free char *bytes = thread_read_picture(thread, &picture, &size);

    if (bytes && equal(mime, PLOTLY_MIME))
        json_object_set_new(data, mime, json_loadb(bytes, size, 0, NULL));
    else if (bytes && equal(mime, "image/svg+xml"))
        json_object_set_new(data, mime, json_text(bytes, size));
    else if (bytes)
        json_object_set_new(data, mime, json_base64(bytes, size));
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

static void notebook_add_run(struct notebook *notebook, const char *code,
                             const struct kept_cell *run)
{
    scoped_free char *portable = portable_code(code);

    if (run->end.status == EXECUTION_OK || run->end.status == EXECUTION_ERROR) {
        add_outputs(notebook_add_code(notebook, portable), notebook->thread, run);
        return;
    }
    /* Outside a sandbox, no limit would stop it. */
    scoped_free char *note = xasprintf("# Not to be run again: this cell ended as %s.\n%s",
                                       run->end.status_name, portable);
    notebook_add(notebook, "raw", note);
}

static void notebook_add_step(struct notebook *notebook, size_t index)
{
    const struct step *step = &notebook->thread->steps[index];
    const struct message *message = &step->message;

    if (step_is_question(step)) {
        scoped_free char *heading = xasprintf("## %s", message->text);
        notebook_add(notebook, "markdown", heading);
    } else if (message->role == ROLE_ASSISTANT && *message->text) {
        notebook_add(notebook, "markdown", message->text);
    }
    for (size_t i = 0; i < message->calls.count; i++) {
        const struct step *result = thread_result(notebook->thread, index, i);
        const char *code = json_get_text(message->calls.items[i].arguments, "code", "");
        if (result && result->products.cell)
            notebook_add_run(notebook, code, result->products.cell);
    }
}

char *export_notebook(const struct thread *thread)
{
    struct notebook notebook = {.thread = thread, .cells = json_array()};

    notebook_add_setup(&notebook);
    for (size_t i = 0; i < thread->step_count; i++)
        notebook_add_step(&notebook, i);

    scoped_json *document =
        json_pack("{s:o,s:{s:{s:s,s:s,s:s},s:{s:s}},s:i,s:i}", "cells", notebook.cells, "metadata",
                  "kernelspec", "name", "python3", "display_name", "Python 3", "language", "python",
                  "language_info", "name", "python", "nbformat", 4, "nbformat_minor", 5);
    scoped_free char *json = json_dumps(document, JSON_INDENT(1));
    return xasprintf("%s\n", json);
}
