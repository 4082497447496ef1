/* Each question, its answer and its charts, with the work behind them folded away below. */
#include "agent/core/export.h"
#include "agent/core/markdown.h"
#include "agent/models/model.h"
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
    if (!*text)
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

static void add_chart(struct text *html, const struct thread *thread, const json_t *chart)
{
    const char *mime = json_get_text(chart, "mime", "");
    size_t size;
    scoped_free char *bytes = thread_read_chart(thread, chart, &size);

    /* As an image, even an SVG runs no script. A Plotly figure needs one, so it is only named. */
    if (!bytes || !starts_with(mime, "image/")) {
        text_add(html, "<p class=\"step\">Not shown here: ");
        add_escaped(html, json_get_text(chart, "path", ""));
        text_add(html, "</p>\n");
        return;
    }
    scoped_json *base64 = json_base64(bytes, size);
    text_add(html, "<img alt=\"Chart\" src=\"data:");
    add_escaped(html, mime);
    text_format(html, ";base64,%s\">\n", json_string_value(base64));
}

static void add_run(struct text *html, const json_t *run)
{
    const json_t *error = json_object_get(run, "error"), *result;
    const char *traceback = json_get_text(error, "traceback", "");
    size_t i;

    add_element(html, "pre", "output", json_get_text(run, "stdout", ""));
    add_element(html, "pre", "output", json_get_text(run, "stderr", ""));
    json_array_foreach(json_object_get(run, "results"), i, result)
        add_element(html, "pre", "output", json_get_text(result, "text", ""));
    add_element(html, "pre", "output failed",
                *traceback ? traceback : json_get_text(error, "value", ""));
}

static void add_step(struct text *html, const json_t *call, const json_t *result)
{
    json_t *arguments = json_object_get(call, "arguments");
    const json_t *run = json_object_get(result, "cell"), *value;
    scoped_text title = {0};
    const char *name;

    text_add(&title, json_get_text(call, "name", ""));
    json_object_foreach(arguments, name, value) {
        if (json_is_string(value) && !equal(name, "code"))
            text_format(&title, "  %s", json_string_value(value));
    }
    add_element(html, "p", "step", json_get_text(result, "news", ""));
    add_element(html, "p", "step", text_string(&title));
    add_element(html, "pre", "code", json_get_text(arguments, "code", ""));
    if (run)
        add_run(html, run);
    else
        add_element(html, "pre", json_get_flag(result, "failed") ? "output failed" : "output",
                    json_get_text(result, "text", ""));
}

/* Adds the question at `first` with all that follows from it, and returns the next one's place. */
static size_t add_section(struct text *html, const struct thread *thread, size_t first)
{
    const json_t *question = json_array_get(thread->messages, first), *message, *item;
    scoped_text charts = {0}, work = {0};
    const char *answer = "*No answer was reached.*";
    size_t index = first + 1, steps = 0, i;

    add_element(&work, "p", "step", json_get_text(question, "news", ""));
    for (; (message = json_array_get(thread->messages, index)) && !thread_is_question(message);
         index++) {
        const json_t *calls = json_object_get(message, "calls");
        if (json_array_size(calls) > 0)
            add_markdown(&work, json_get_text(message, "text", ""));
        else if (message_has_role(message, "assistant"))
            answer = json_get_text(message, "text", "");
        json_array_foreach(calls, i, item)
            add_step(&work, item, thread_result(thread, index, i));
        json_array_foreach(json_object_get(message, "charts"), i, item)
            add_chart(&charts, thread, item);
        steps += json_array_size(calls);
    }
    text_add(html, "<section>\n");
    add_element(html, "h2", "question", json_get_text(question, "text", ""));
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
    const json_t *sandbox = json_object_get(thread->document, "sandbox"), *item;
    const char *path, *model = "no model", *lead = " Data: ";
    size_t i;

    json_array_foreach(thread->messages, i, item)
        model = json_get_text(item, "model", model);
    text_add(html, "<footer>Written by ");
    add_escaped(html, model);
    text_add(html, " with Paddock.");
    json_object_foreach(json_object_get(sandbox, "uploads"), path, item) {
        text_add(html, lead);
        add_escaped(html, json_get_text(item, "name", ""));
        lead = ", ";
    }
    text_add(html, "</footer>\n");
}

char *export_report(const struct thread *thread)
{
    scoped_free char *byline =
        xasprintf("%s · %.10s", thread->name, json_get_text(thread->document, "updated_at", ""));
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
    for (size_t i = 0; i < json_array_size(thread->messages);)
        i = add_section(&html, thread, i);
    add_sources(&html, thread);
    text_add(&html, "</body>\n</html>\n");
    return text_take(&html);
}
