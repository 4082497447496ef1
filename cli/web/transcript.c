/* Saved threads, as the page shows them. static/types.d.ts has the shapes. */
#include "agent/core/exchange.h"
#include "agent/core/figures.h"
#include "cli/web/web.h"
#include "clients/c/remote.h"
#include "clients/c/save.h"

static json_t *text_or_null(const char *text)
{
    return text ? json_span(span_of_text(text)) : json_null();
}

static void summary_add(const struct thread *thread, void *list)
{
    json_array_append_new(list, JSON_OBJECT_OF({
                                    {"name", json_string(thread->name)},
                                    {"title", json_string(thread_title(thread))},
                                    {"updated_at", text_or_null(thread->updated_at)},
                                }));
}

bool web_threads(struct visit *visit, struct error *err)
{
    json_t *threads = json_array();

    thread_each(summary_add, threads);
    return visit_reply_json(visit, HTTP_OK,
                            json_pack("{s:o,s:O}", "threads", threads, "about", visit->web->about));
}

static json_t *shown_describe(const struct kept_picture *picture, const char *text)
{
    return JSON_OBJECT_OF({
        {"text", text_or_null(text)},
        {"mime", json_string(picture->copy ? picture->mime : NULL)},
        {"copy", json_string(picture->copy)},
    });
}

static json_t *cell_describe(const struct kept_cell *cell)
{
    const struct execution_error *error = &cell->end.error;
    json_t *results = json_array();

    for (size_t i = 0; i < cell->result_count; i++) {
        const struct kept_result *result = &cell->results[i];
        json_array_append_new(
            results, shown_describe(result->chart ? &result->chart->picture : &result->rich,
                                    result->text.bytes));
    }
    return JSON_OBJECT_OF({
        {"output", json_span(cell->output)},
        {"errors", json_span(cell->errors)},
        {"failure", json_span(error->traceback.size ? error->traceback : error->value)},
        {"duration_ms", json_integer(cell->end.duration_ms)},
        {"results", results},
    });
}

/* `result` is NULL for a call that is still open. */
static json_t *call_describe(const struct tool_call *call, const struct step *result)
{
    const struct kept_cell *cell = result ? result->products.cell : NULL;

    return JSON_OBJECT_OF({
        {"tool", json_string(call->name)},
        {"arguments", json_incref(call->arguments)},
        {"state", json_string(!result                  ? "open"
                              : result->message.failed ? "failed"
                                                       : "done")},
        {"news", text_or_null(result ? result->news : NULL)},
        {"text", result && !cell ? text_or_null(result->message.text) : NULL},
        {"cell", cell ? cell_describe(cell) : NULL},
    });
}

static json_t *work_describe(const struct thread *thread, const struct exchange *exchange)
{
    json_t *work = json_array();

    for (size_t index = exchange->first; index < exchange->end; index++) {
        const struct message *message = &thread->steps[index].message;
        for (size_t i = 0; i < message->calls.count; i++) {
            json_t *call = call_describe(&message->calls.items[i], thread_result(thread, index, i));
            if (i == 0 && *message->text)
                json_object_set_new(call, "words", web_prose(message->text, (struct strings){0}));
            json_array_append_new(work, call);
        }
    }
    return work;
}

static json_t *exchange_describe(const struct thread *thread, const struct exchange *exchange)
{
    const struct step *question = &thread->steps[exchange->first];
    json_t *charts = json_array(), *deliveries = json_array();
    scoped_free char *warning = figures_warning(exchange->unsupported);

    for (size_t i = 0; i < exchange->chart_count; i++) {
        const struct kept_chart *chart = exchange->charts[i];
        json_t *shown = shown_describe(&chart->picture, chart->title ? chart->title : "Chart");
        json_object_set_new(shown, "name", text_or_null(path_last_name(chart->path)));
        json_array_append_new(charts, shown);
    }
    for (size_t i = exchange->first; i < exchange->end; i++) {
        const char *saved = thread->steps[i].products.saved;
        if (saved)
            json_array_append_new(deliveries, json_pack("{s:o,s:I}", "name",
                                                        text_or_null(path_last_name(saved)), "step",
                                                        (json_int_t)i));
    }
    return JSON_OBJECT_OF({
        {"first", json_integer((json_int_t)exchange->first)},
        {"question", text_or_null(question->message.text)},
        {"news", text_or_null(question->news)},
        {"answer",
         exchange->answer ? web_prose(exchange->answer, exchange->unsupported) : json_null()},
        {"warning", text_or_null(warning)},
        {"charts", charts},
        {"deliveries", deliveries},
        {"work", work_describe(thread, exchange)},
    });
}

static json_t *made_describe(const struct thread *thread)
{
    json_t *files = json_array();
    const struct made_file *file;

    TAILQ_FOREACH(file, &thread->workspace->made, link) {
        json_array_append_new(files, JSON_OBJECT_OF({
                                         {"path", json_string(file->path)},
                                         {"name", json_string(remote_relative_path(file->path))},
                                         {"is_kept", json_boolean(file->copy)},
                                     }));
    }
    return files;
}

/* From the question at the query's `from`, since those before it no longer change. */
bool web_thread(struct visit *visit, struct error *err)
{
    scoped_thread *thread = visit_thread(visit, err);
    scoped_arena arena = {0};

    if (!thread)
        return false;
    json_t *exchanges = json_array();
    for (size_t i = (size_t)visit_number(visit, "from"); i < thread->step_count;) {
        struct exchange exchange = exchange_at(thread, i, &arena);
        json_array_append_new(exchanges, exchange_describe(thread, &exchange));
        i = exchange.end;
    }
    return visit_reply_json(visit, HTTP_OK,
                            JSON_OBJECT_OF({
                                {"title", json_string(thread_title(thread))},
                                {"exchanges", exchanges},
                                {"made", made_describe(thread)},
                            }));
}
