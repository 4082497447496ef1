/* Each question, its answer, its charts and its files, with the work behind them folded away below.
 */
#include "agent/core/exchange.h"
#include "agent/core/export.h"
#include "agent/core/figures.h"
#include "agent/core/markdown.h"
#include "clients/c/plotly.h"
#include "clients/c/save.h"
#include "common/paths.h"
#include "common/units.h"

#define STILL_POLICY "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
#define LARGEST_ENCLOSURE (10 * MIB)

extern const char report_css[];

struct report {
    const struct thread *thread;
    struct text body;
    bool is_interactive, needs_script;
};

static void add_element(struct text *html, const char *tag, const char *class, const char *text)
{
    if (!text || !*text)
        return;
    text_format(html, "<%s class=\"%s\">", tag, class);
    text_add_html(html, text);
    text_format(html, "</%s>\n", tag);
}

static void add_markdown(struct text *html, const char *text)
{
    scoped_free char *rendered = markdown_html(text);

    text_add(html, rendered);
}

static void add_data_url(struct text *html, const char *mime, const char *bytes, size_t size)
{
    scoped_json *base64 = json_base64(bytes, size);

    text_add(html, "\"data:");
    text_add_html(html, mime);
    text_format(html, ";base64,%s\"", json_string_value(base64));
}

static void add_chart(struct report *report, const struct kept_chart *chart)
{
    struct text *html = &report->body;
    bool is_plotly = equal(chart->picture.mime, PLOTLY_MIME);
    size_t size;
    scoped_free char *bytes = thread_read_picture(report->thread, &chart->picture, &size);

    if (bytes && !is_plotly) { /* as an image, even an SVG runs no script */
        text_add(html, "<img alt=\"");
        text_add_html(html, chart->title ? chart->title : "Chart");
        text_add(html, "\" src=");
        add_data_url(html, chart->picture.mime, bytes, size);
        text_add(html, ">\n");
    } else if (bytes && report->is_interactive) {
        plotly_add_figure(html, bytes);
        report->needs_script = true;
    } else {
        scoped_free char *note =
            xasprintf("Not shown here%s: %s", bytes ? ", without --interactive" : "", chart->path);
        add_element(html, "p", "step", note);
    }
}

static void add_delivery(struct text *html, const char *path)
{
    const char *name = path_last_name(path);
    struct error err;
    size_t size;
    scoped_free char *bytes = path_read(path, LARGEST_ENCLOSURE, &size, &err);

    if (!bytes) {
        scoped_free char *note = xasprintf("%s is not enclosed: %s.", name, err.text);
        add_element(html, "p", "step", note);
        return;
    }
    text_add(html, "<p class=\"file\"><a download=\"");
    text_add_html(html, name);
    text_add(html, "\" href=");
    add_data_url(html, "application/octet-stream", bytes, size);
    text_add(html, ">");
    text_add_html(html, name);
    text_format(html, "</a> %s</p>\n", size_text((int64_t)size).text);
}

static void add_run(struct text *html, const struct kept_cell *run)
{
    const struct execution_error *error = &run->end.error;

    add_element(html, "pre", "output", run->output.bytes);
    add_element(html, "pre", "output", run->errors.bytes);
    for (const struct kept_result *each = run->results; each < run->results + run->result_count;
         each++) {
        add_element(html, "pre", "output", each->text.bytes);
        add_element(html, "p", "step", each->chart ? each->chart->path : NULL);
    }
    add_element(html, "pre", "output failed",
                *error->traceback.bytes ? error->traceback.bytes : error->value.bytes);
}

/* `result` is NULL for a call that is still open. */
static void add_call(struct text *html, const struct tool_call *call, const struct step *result)
{
    scoped_text title = {0};
    const json_t *value;
    const char *name;

    text_add(&title, call->name);
    json_object_foreach(call->arguments, name, value) {
        if (json_is_string(value) && !equal(name, "code"))
            text_format(&title, "  %s", json_string_value(value));
    }
    add_element(html, "p", "step", result ? result->news : NULL);
    add_element(html, "p", "step", text_string(&title));
    add_element(html, "pre", "code", json_get_text(call->arguments, "code", ""));
    if (result && result->products.cell)
        add_run(html, result->products.cell);
    else if (result)
        add_element(html, "pre", result->message.failed ? "output failed" : "output",
                    result->message.text);
}

static void add_work(struct text *html, const struct thread *thread,
                     const struct exchange *exchange)
{
    text_format(html, "<details>\n<summary>How this was worked out: %zu step%s</summary>\n",
                exchange->call_count, exchange->call_count == 1 ? "" : "s");
    add_element(html, "p", "step", thread->steps[exchange->first].news);
    for (size_t index = exchange->first; index < exchange->end; index++) {
        const struct message *message = &thread->steps[index].message;
        if (message->calls.count > 0)
            add_markdown(html, message->text);
        for (size_t i = 0; i < message->calls.count; i++)
            add_call(html, &message->calls.items[i], thread_result(thread, index, i));
    }
    text_add(html, "</details>\n");
}

/* Adds the question at `first` with all that follows from it, and returns the next one's place. */
static size_t add_section(struct report *report, size_t first)
{
    const struct step *steps = report->thread->steps;
    struct text *html = &report->body;
    scoped_arena arena = {0};
    struct exchange exchange = exchange_at(report->thread, first, &arena);
    scoped_free char *warning = figures_warning(exchange.unsupported);

    text_add(html, "<section>\n");
    add_element(html, "h2", "question", steps[first].message.text);
    add_markdown(html, exchange.answer ? exchange.answer : "*No answer was reached.*");
    add_element(html, "p", "warning", warning);
    for (size_t i = 0; i < exchange.chart_count; i++)
        add_chart(report, exchange.charts[i]);
    for (size_t i = first; i < exchange.end; i++) {
        if (steps[i].products.saved)
            add_delivery(html, steps[i].products.saved);
    }
    if (exchange.call_count > 0)
        add_work(html, report->thread, &exchange);
    text_add(html, "</section>\n");
    return exchange.end;
}

static void add_sources(struct text *html, const struct thread *thread)
{
    const char *model = "no model";

    for (size_t i = 0; i < thread->step_count; i++) {
        if (thread->steps[i].message.model)
            model = thread->steps[i].message.model;
    }
    text_add(html, "<footer>Written by ");
    text_add_html(html, model);
    text_add(html, " with Paddock.");
    for (size_t i = 0; i < thread->workspace->upload_count; i++) {
        text_add(html, i ? ", " : " Data: ");
        text_add_html(html, thread->workspace->uploads[i].name);
    }
    text_add(html, "</footer>\n");
}

char *export_report(const struct thread *thread, bool is_interactive, struct error *err)
{
    scoped_free char *byline =
        xasprintf("%s · %.10s", thread->name, thread->updated_at ? thread->updated_at : "");
    struct report report = {.thread = thread, .is_interactive = is_interactive};
    scoped_text html = {0};

    add_element(&report.body, "header", "byline", byline);
    for (size_t i = 0; i < thread->step_count;)
        i = add_section(&report, i);
    add_sources(&report.body, thread);
    scoped_free char *body = text_take(&report.body);
    scoped_free char *script = report.needs_script ? thread_read_plotly_script(thread, err) : NULL;
    if (report.needs_script && !script)
        return NULL;

    text_format(&html,
                "<!doctype html>\n<html>\n<meta charset=\"utf-8\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" content=\"%s\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<style>\n%s</style>\n<title>",
                script ? PLOTLY_PAGE_POLICY : STILL_POLICY, report_css);
    text_add_html(&html, thread_title(thread));
    text_add(&html, "</title>\n<body>\n");
    text_add(&html, body);
    if (script)
        plotly_add_script(&html, script);
    text_add(&html, "</body>\n</html>\n");
    return text_take(&html);
}
