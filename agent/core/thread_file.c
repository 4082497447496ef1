#include "agent/core/thread_file.h"

#include "clients/c/json_file.h"

enum { THREAD_VERSION = 1 };

static const char *const role_names[] = {
    [ROLE_USER] = "user", [ROLE_ASSISTANT] = "assistant", [ROLE_TOOL] = "tool"};

static char *thread_file_path(const struct thread *thread)
{
    return xasprintf("%s/thread.json", thread->folder);
}

/* Reading. What is read borrows from the document, which the arena holds. */

static struct kept_picture picture_read(const json_t *stored)
{
    return (struct kept_picture){.mime = json_get_text(stored, "mime", ""),
                                 .copy = json_get_text(stored, "copy", NULL)};
}

static struct kept_chart chart_read(const json_t *stored)
{
    return (struct kept_chart){.picture = picture_read(stored),
                               .thumbnail = picture_read(json_object_get(stored, "thumbnail")),
                               .path = json_get_text(stored, "path", ""),
                               .title = json_get_text(stored, "title", NULL),
                               .digest = json_get_text(stored, "digest", NULL)};
}

static struct kept_result result_read(const json_t *stored, struct arena *arena)
{
    const json_t *stored_chart = json_object_get(stored, "chart");
    struct kept_chart *chart = stored_chart ? arena_array(arena, 1, sizeof *chart) : NULL;

    if (chart)
        *chart = chart_read(stored_chart);
    return (struct kept_result){span_of_json(json_object_get(stored, "text")), chart,
                                picture_read(json_object_get(stored, "rich"))};
}

static const struct kept_cell *cell_read(const json_t *stored, struct arena *arena)
{
    const json_t *results = json_object_get(stored, "results");
    struct kept_cell *cell = arena_array(arena, 1, sizeof *cell);

    cell->end = execution_end_read(stored);
    cell->output = span_of_json(json_object_get(stored, "stdout"));
    cell->errors = span_of_json(json_object_get(stored, "stderr"));
    cell->result_count = json_array_size(results);
    cell->results = arena_array(arena, cell->result_count, sizeof *cell->results);
    for (size_t i = 0; i < cell->result_count; i++)
        cell->results[i] = result_read(json_array_get(results, i), arena);
    return cell;
}

static void tool_step_read(struct step *step, const json_t *stored, struct arena *arena)
{
    const json_t *charts = json_object_get(stored, "charts");
    const json_t *cell = json_object_get(stored, "cell");
    struct tool_products *products = &step->products;

    step->message.call_id = json_get_text(stored, "id", "");
    step->message.tool = json_get_text(stored, "name", "");
    step->message.failed = json_get_flag(stored, "failed");
    products->saved = json_get_text(stored, "saved", NULL);
    products->cell = cell ? cell_read(cell, arena) : NULL;
    products->chart_count = json_array_size(charts);
    products->charts = arena_array(arena, products->chart_count, sizeof *products->charts);
    for (size_t i = 0; i < products->chart_count; i++)
        products->charts[i] = chart_read(json_array_get(charts, i));
}

static void assistant_read(struct message *message, const json_t *stored, struct arena *arena)
{
    const json_t *calls = json_object_get(stored, "calls"), *call;
    const json_t *usage = json_object_get(stored, "usage");
    const json_t *replay = json_object_get(stored, "replay");
    size_t i;

    message->model = json_get_text(stored, "model", NULL);
    message->raw = replay ? json_object_get(replay, "raw") : json_object_get(stored, "raw");
    message->raw_form = json_get_text(replay, "form", NULL);
    message->binding = json_get_text(stored, "binding", NULL);
    message->history_edited = json_get_flag(stored, "history_edited");
    message->tokens.input = json_get_integer(usage, "input_tokens", 0);
    message->tokens.output = json_get_integer(usage, "output_tokens", 0);
    message->calls.count = json_array_size(calls);
    message->calls.items = arena_array(arena, message->calls.count, sizeof(struct tool_call));
    json_array_foreach(calls, i, call) {
        message->calls.items[i] = (struct tool_call){
            .id = json_get_text(call, "id", ""),
            .name = json_get_text(call, "name", ""),
            .arguments = json_object_get(call, "arguments"),
            .problem = json_get_text(call, "problem", NULL),
        };
    }
}

static enum step_detail detail_read(const json_t *stored)
{
    if (json_get_flag(stored, "omitted"))
        return STEP_OMITTED;
    return json_get_flag(stored, "shortened") ? STEP_SHORTENED : STEP_WHOLE;
}

/* False if it has no role that we know. */
static bool step_read(struct step *step, json_t *stored, struct arena *arena)
{
    int role =
        name_index(role_names, COUNT_OF(role_names), json_get_text(stored, "role", NULL), -1);

    if (role < 0)
        return false;
    *step = (struct step){
        .message = {.role = (enum message_role)role, .text = json_get_text(stored, "text", "")},
        .detail = detail_read(stored),
        .is_automatic = json_get_flag(stored, "automatic"),
        .news = json_get_text(stored, "news", NULL),
        .today = json_get_text(stored, "today", NULL),
        .listing = json_get_text(stored, "listing", NULL),
        .stored = stored,
    };
    if (role == ROLE_ASSISTANT)
        assistant_read(&step->message, stored, arena);
    else if (role == ROLE_TOOL)
        tool_step_read(step, stored, arena);
    return true;
}

static void workspace_read(struct workspace_record *record, const json_t *stored)
{
    const json_t *entry;
    const char *path;

    record_set_session(record, json_get_text(stored, "session", NULL),
                       json_get_text(stored, "policy", NULL));
    record_set_container(record, json_get_text(stored, "container", NULL));
    record->needs_put_back = json_get_flag(stored, "needs_put_back");
    text_add(&record->news, json_get_text(stored, "news", ""));
    json_object_foreach(json_object_get(stored, "uploads"), path, entry) {
        struct upload upload = {.path = path,
                                .root = json_get_text(entry, "root", ""),
                                .name = json_get_text(entry, "name", ""),
                                .size = json_get_integer(entry, "size", -1),
                                .modified_ms = json_get_integer(entry, "modified_ms", -1),
                                .digest = json_get_text(entry, "digest", NULL)};
        record_set_upload(record, &upload);
    }
    json_object_foreach(json_object_get(stored, "made"), path, entry)
        record_set_made(record, path, json_string_value(entry));
}

/* False if it is damaged. */
static bool document_read(struct thread *thread, json_t *stored)
{
    const json_t *messages = json_object_get(stored, "messages");
    const json_t *sandbox = json_object_get(stored, "sandbox");

    if (!json_is_array(messages) || !json_is_object(sandbox))
        return false;
    arena_hold(&thread->arena, stored);
    thread->stored = stored;
    thread->created_at = json_get_text(stored, "created_at", NULL);
    thread->updated_at = json_get_text(stored, "updated_at", NULL);
    thread->data_folder = json_get_text(stored, "data_folder", NULL);
    thread->out_folder = json_get_text(stored, "out_folder", NULL);
    thread->charts_folder = json_get_text(stored, "charts_folder", NULL);
    thread->software = json_get_text(stored, "software", NULL);
    thread->instructions = json_get_text(stored, "instructions", NULL);
    thread->system = json_get_text(stored, "system", NULL);
    workspace_read(thread->workspace, sandbox);
    thread->step_count = json_array_size(messages);
    thread->steps = xcalloc(thread->step_count, sizeof *thread->steps);
    for (size_t i = 0; i < thread->step_count; i++) {
        if (!step_read(&thread->steps[i], json_array_get(messages, i), &thread->arena))
            return false;
    }
    return true;
}

bool thread_file_read(struct thread *thread, struct error *err)
{
    scoped_free char *path = thread_file_path(thread);
    scoped_json *stored = json_file_read(path, THREAD_VERSION, err);

    if (!stored)
        return false;
    return document_read(thread, stored) ||
           error_set(err, ERR_INVALID, "%s is damaged; use another --thread", path);
}

/* Writing. Each of these returns a new reference, or NULL for a field to leave out. */

static json_t *text_field(const char *text)
{
    return text ? json_span(span_of_text(text)) : NULL;
}

static json_t *flag_field(bool is_set)
{
    return is_set ? json_true() : NULL;
}

static json_t *picture_document(const struct kept_picture *picture)
{
    return JSON_OBJECT_OF({
        {"mime", text_field(picture->mime)},
        {"copy", text_field(picture->copy)},
    });
}

static json_t *chart_document(const struct kept_chart *chart)
{
    json_t *document = picture_document(&chart->picture);

    json_set_text(document, "path", chart->path);
    json_object_set_new(document, "title", text_field(chart->title));
    json_object_set_new(document, "digest", text_field(chart->digest));
    if (chart->thumbnail.copy)
        json_object_set_new(document, "thumbnail", picture_document(&chart->thumbnail));
    return document;
}

static json_t *result_document(const struct kept_result *result)
{
    return JSON_OBJECT_OF({
        {"text", json_span(result->text)},
        {"chart", result->chart ? chart_document(result->chart) : NULL},
        {"rich", result->rich.copy ? picture_document(&result->rich) : NULL},
    });
}

static json_t *error_document(const struct execution_error *error)
{
    return JSON_OBJECT_OF({
        {"name", json_span(error->name)},
        {"value", json_span(error->value)},
        {"traceback", json_span(error->traceback)},
    });
}

static json_t *cell_document(const struct kept_cell *cell)
{
    json_t *results = json_array();

    for (size_t i = 0; i < cell->result_count; i++)
        json_array_append_new(results, result_document(&cell->results[i]));
    return JSON_OBJECT_OF({
        {"status", text_field(cell->end.status_name)},
        {"stdout", json_span(cell->output)},
        {"stderr", json_span(cell->errors)},
        {"results", results},
        {"error", cell->end.has_error ? error_document(&cell->end.error) : json_null()},
        {"duration_ms", json_integer(cell->end.duration_ms)},
    });
}

static json_t *tool_fields(const struct step *step)
{
    const struct tool_products *products = &step->products;
    json_t *charts = products->cell || products->chart_count > 0 ? json_array() : NULL;

    for (size_t i = 0; i < products->chart_count; i++)
        json_array_append_new(charts, chart_document(&products->charts[i]));
    return JSON_OBJECT_OF({
        {"id", text_field(step->message.call_id)},
        {"name", text_field(step->message.tool)},
        {"failed", json_boolean(step->message.failed)},
        {"charts", charts},
        {"cell", products->cell ? cell_document(products->cell) : NULL},
        {"saved", text_field(products->saved)},
    });
}

static json_t *call_document(const struct tool_call *call)
{
    return JSON_OBJECT_OF({
        {"id", text_field(call->id)},
        {"name", text_field(call->name)},
        {"arguments", json_incref(call->arguments)},
        {"problem", text_field(call->problem)},
    });
}

static json_t *assistant_fields(const struct message *message)
{
    json_t *calls = json_array();
    json_t *usage = JSON_OBJECT_OF({
        {"input_tokens", json_integer(message->tokens.input)},
        {"output_tokens", json_integer(message->tokens.output)},
    });

    for (size_t i = 0; i < message->calls.count; i++)
        json_array_append_new(calls, call_document(&message->calls.items[i]));
    return JSON_OBJECT_OF({
        {"calls", calls},
        {"model", text_field(message->model)},
        {"usage", usage},
    });
}

json_t *step_report(const struct step *step)
{
    json_t *report = JSON_OBJECT_OF({
        {"role", json_string(role_names[step->message.role])},
        {"text", text_field(step->message.text)},
        {"automatic", flag_field(step->is_automatic)},
        {"news", text_field(step->news)},
    });

    if (step->message.role == ROLE_ASSISTANT)
        json_object_update_new(report, assistant_fields(&step->message));
    else if (step->message.role == ROLE_TOOL)
        json_object_update_new(report, tool_fields(step));
    return report;
}

static json_t *step_document(const struct step *step)
{
    json_t *document = step_report(step), *raw = step->message.raw;
    const char *form = step->message.raw_form;
    json_t *internal = JSON_OBJECT_OF({
        {"raw", form ? NULL : json_incref(raw)},
        {"replay", form && raw ? json_pack("{s:s,s:O}", "form", form, "raw", raw) : NULL},
        {"binding", text_field(step->message.binding)},
        {"today", text_field(step->today)},
        {"listing", text_field(step->listing)},
        {"history_edited", flag_field(step->message.history_edited)},
        {"shortened", flag_field(step->detail == STEP_SHORTENED)},
        {"omitted", flag_field(step->detail == STEP_OMITTED)},
    });

    json_object_update_new(document, internal);
    if (step->stored)
        json_object_update_missing(document, step->stored);
    return document;
}

static json_t *upload_document(const struct upload *upload)
{
    return JSON_OBJECT_OF({
        {"name", text_field(upload->name)},
        {"size", json_integer(upload->size)},
        {"modified_ms", json_integer(upload->modified_ms)},
        {"digest", text_field(upload->digest)},
        {"root", text_field(upload->root)},
    });
}

static json_t *workspace_document(const struct workspace_record *record)
{
    json_t *uploads = json_object(), *made = json_object();
    const struct made_file *file;

    for (size_t i = 0; i < record->upload_count; i++)
        json_object_set_new(uploads, record->uploads[i].path, upload_document(&record->uploads[i]));
    TAILQ_FOREACH(file, &record->made, link)
        json_object_set_new(made, file->path, json_or_null(text_field(file->copy)));
    return JSON_OBJECT_OF({
        {"session", text_field(record->session)},
        {"policy", text_field(record->policy)},
        {"container", text_field(record->container)},
        {"needs_put_back", flag_field(record->needs_put_back)},
        {"news", record->news.length > 0 ? text_field(record->news.bytes) : NULL},
        {"uploads", uploads},
        {"made", made},
    });
}

bool thread_file_write(const struct thread *thread, struct error *err)
{
    scoped_free char *path = thread_file_path(thread);
    json_t *messages = json_array();

    for (size_t i = 0; i < thread->step_count; i++)
        json_array_append_new(messages, step_document(&thread->steps[i]));
    scoped_json *document = JSON_OBJECT_OF({
        {"version", json_integer(THREAD_VERSION)},
        {"created_at", text_field(thread->created_at)},
        {"updated_at", text_field(thread->updated_at)},
        {"data_folder", text_field(thread->data_folder)},
        {"out_folder", text_field(thread->out_folder)},
        {"charts_folder", text_field(thread->charts_folder)},
        {"software", text_field(thread->software)},
        {"instructions", text_field(thread->instructions)},
        {"system", text_field(thread->system)},
        {"sandbox", workspace_document(thread->workspace)},
        {"messages", messages},
    });
    if (thread->stored)
        json_object_update_missing(document, thread->stored);
    return json_file_write(path, document, err);
}
