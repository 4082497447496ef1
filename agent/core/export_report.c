/* Each question, its answer and its charts, with the work behind them folded away below. */
#include "agent/core/export.h"
#include "agent/core/markdown.h"
#include "clients/c/text.h"

extern const char report_css[];

static void add_escaped(struct text *html, const char *text)
{
    for (size_t plain; *text; text += plain + (text[plain] != '\0')) {
        plain = strcspn(text, "<>&\"");
        text_add_bytes(html, text, plain);
        if (text[plain])
            text_format(html, "&#%d;", text[plain]);
    }
}

static void add_element(struct text *html, const char *tag, const char *class, const char *text)
{
    if (!text || !*text)
        return;
    text_format(html, "<%s class=\"%s\">", tag, class);
    add_escaped(html, text);
    text_format(html, "</%s>\n", tag);
}

static void add_markdown(struct text *html, const char *text)
{
    scoped_free char *rendered = markdown_html(text);

    text_add(html, rendered);
}

static void add_chart(struct text *html, const struct thread *thread,
                      const struct kept_chart *chart)
{
    const char *mime = chart->picture.mime;
    size_t size;
    scoped_free char *bytes = thread_read_picture(thread, &chart->picture, &size);

    /* As an image, even an SVG runs no script. A Plotly figure needs one, so it is only named. */
    if (!bytes || !starts_with(mime, "image/")) {
        text_add(html, "<p class=\"step\">Not shown here: ");
        add_escaped(html, chart->path);
        text_add(html, "</p>\n");
        return;
    }
    scoped_json *base64 = json_base64(bytes, size);
    text_add(html, "<img alt=\"Chart\" src=\"data:");
    add_escaped(html, mime);
    text_format(html, ";base64,%s\">\n", json_string_value(base64));
}

static void add_run(struct text *html, const struct kept_cell *run)
{
    const struct execution_error *error = &run->end.error;

    add_element(html, "pre", "output", run->output.bytes);
    add_element(html, "pre", "output", run->errors.bytes);
    for (size_t i = 0; i < run->result_count; i++)
        add_element(html, "pre", "output", run->results[i].text.bytes);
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

/* Adds the question at `first` with all that follows from it, and returns the next one's place. */
static size_t add_section(struct text *html, const struct thread *thread, size_t first)
{
    const struct step *question = &thread->steps[first];
    scoped_text charts = {0}, work = {0};
    const char *answer = "*No answer was reached.*";
    size_t index = first + 1, steps = 0;

    add_element(&work, "p", "step", question->news);
    for (; index < thread->step_count && !step_is_question(&thread->steps[index]); index++) {
        const struct message *message = &thread->steps[index].message;
        const struct tool_products *products = &thread->steps[index].products;
        if (message->calls.count > 0)
            add_markdown(&work, message->text);
        else if (message->role == ROLE_ASSISTANT)
            answer = message->text;
        for (size_t i = 0; i < message->calls.count; i++)
            add_call(&work, &message->calls.items[i], thread_result(thread, index, i));
        for (size_t i = 0; i < products->chart_count; i++)
            add_chart(&charts, thread, &products->charts[i]);
        steps += message->calls.count;
    }
    text_add(html, "<section>\n");
    add_element(html, "h2", "question", question->message.text);
    add_markdown(html, answer);
    text_add(html, text_string(&charts));
    if (steps > 0)
        text_format(html,
                    "<details>\n<summary>How this was worked out: %zu step%s</summary>\n%s"
                    "</details>\n",
                    steps, steps == 1 ? "" : "s", text_string(&work));
    text_add(html, "</section>\n");
    return index;
}

static void add_sources(struct text *html, const struct thread *thread)
{
    const char *model = "no model";

    for (size_t i = 0; i < thread->step_count; i++) {
        if (thread->steps[i].message.model)
            model = thread->steps[i].message.model;
    }
    text_add(html, "<footer>Written by ");
    add_escaped(html, model);
    text_add(html, " with Paddock.");
    for (size_t i = 0; i < thread->workspace->upload_count; i++) {
        text_add(html, i ? ", " : " Data: ");
        add_escaped(html, thread->workspace->uploads[i].name);
    }
    text_add(html, "</footer>\n");
}

char *export_report(const struct thread *thread)
{
    scoped_free char *byline =
        xasprintf("%s · %.10s", thread->name, thread->updated_at ? thread->updated_at : "");
    struct text html = {0};

    text_format(&html,
                "<!doctype html>\n<html>\n<meta charset=\"utf-8\">\n"
                "<meta http-equiv=\"Content-Security-Policy\" "
                "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
                "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                "<style>\n%s</style>\n<title>",
                report_css);
    add_escaped(&html, thread_title(thread));
    text_add(&html, "</title>\n<body>\n");
    add_element(&html, "header", "byline", byline);
    for (size_t i = 0; i < thread->step_count;)
        i = add_section(&html, thread, i);
    add_sources(&html, thread);
    text_add(&html, "</body>\n</html>\n");
    return text_take(&html);
}
