#include "cli/agent_view.h"

#include "cli/terminal.h"

enum { CODE_LINES = 40, OUTPUT_LINES = 16, LONGEST_LINE = 4096 };

/* More than fits, so that a line that is cut is shown to be. */
enum { KEPT_LINE_BYTES = 4 * (LONGEST_LINE + 1) };

#define GUTTER "  │ "

static void view_notice(const char *text, void *arg)
{
    terminal_notice(text);
}

static void view_waiting(const char *what, void *arg)
{
    scoped_free char *line = xasprintf("  %s…", what);

    status_show(line);
}

static void view_progress(const char *name, int64_t done, int64_t total, void *arg)
{
    status_progress(name, done, total);
}

static void view_text(const char *text, size_t length, void *arg)
{
    struct agent_view *view = arg;

    if (view->streams_answer)
        prose_stream_add(&view->prose, text, length);
    else
        text_add_bytes(&view->words, text, length);
}

static void view_reply_end(bool is_answer, void *arg)
{
    struct agent_view *view = arg;

    if (view->streams_answer)
        prose_stream_end(&view->prose);
    text_end_line(&view->words);
    if (!is_answer && !view->is_quiet && view->words.length > 1)
        terminal_print(stderr, STYLE_PLAIN, "\n%s", view->words.bytes);
    text_release(&view->words);
    status_clear();
}

/* Prints a line of a step, unless the step has already had `limit` of them. */
static void view_line(struct agent_view *view, const char *gutter, enum style style,
                      const char *line, size_t length, size_t limit)
{
    if (view->is_quiet || (++view->lines_in_step > limit && !view->is_verbose))
        return;
    scoped_free char *whole = xstrndup(line, length);
    bool must_fit = style == STYLE_DIM && !view->is_verbose;
    scoped_free char *shown =
        terminal_fit(whole, must_fit ? terminal_columns(stderr) - 5 : LONGEST_LINE);

    terminal_print(stderr, STYLE_DIM, "%s", gutter);
    terminal_print(stderr, style, "%s\n", shown);
}

static void view_end_lines(struct agent_view *view, size_t limit)
{
    if (view->lines_in_step > limit && !view->is_verbose)
        terminal_print(stderr, STYLE_DIM, "    … %zu more lines (--verbose shows all)\n",
                       view->lines_in_step - limit);
    view->lines_in_step = 0;
}

static void view_lines(struct agent_view *view, const char *gutter, enum style style,
                       const char *text, size_t limit)
{
    text += strspn(text, "\n");
    while (*text) {
        size_t length = strcspn(text, "\n");
        view_line(view, gutter, style, text, length, limit);
        text += length + (text[length] == '\n');
    }
    view_end_lines(view, limit);
}

static void view_call(const char *tool, const json_t *arguments, void *arg)
{
    struct agent_view *view = arg;
    scoped_text values = {0};
    const json_t *value;
    const char *name;

    if (view->is_quiet)
        return;
    json_object_foreach((json_t *)arguments, name, value) {
        if (json_is_string(value) && !equal(name, "code"))
            text_format(&values, "  %s", json_string_value(value));
    }
    scoped_free char *title = terminal_fit(tool, 64);
    scoped_free char *rest = terminal_fit(text_string(&values), terminal_columns(stderr) - 20);
    terminal_print(stderr, STYLE_ACCENT, "\n● ");
    terminal_print(stderr, STYLE_BOLD, "%s", title);
    terminal_print(stderr, STYLE_PLAIN, "%s\n", rest);
    view_lines(view, GUTTER, STYLE_ACCENT, json_get_text(arguments, "code", ""), CODE_LINES);
}

static void view_flush_output(struct agent_view *view)
{
    view_line(view, "    ", STYLE_DIM, text_string(&view->line), view->line.length, OUTPUT_LINES);
    text_cut(&view->line, 0);
}

static void view_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    struct agent_view *view = arg;

    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\n')
            view_flush_output(view);
        else if (text[i] == '\r' && i + 1 < length && text[i + 1] != '\n')
            text_cut(&view->line, 0); /* a progress bar redraws its line */
        else if (view->line.length < KEPT_LINE_BYTES && text[i] != '\r')
            text_add_bytes(&view->line, &text[i], 1);
    }
    if (!view->is_quiet) {
        scoped_free char *partial =
            xasprintf("    %s", view->line.length ? view->line.bytes : "Running…");
        status_show(partial);
    }
}

static void view_chart(const char *path, const struct chart *chart, void *arg)
{
    const struct agent_view *view = arg;

    if (!view->is_quiet)
        terminal_draw(chart);
    terminal_print(stderr, STYLE_GOOD, "  Saved %s\n", path);
}

static void view_result(const char *summary, bool failed, void *arg)
{
    struct agent_view *view = arg;

    if (view->line.length > 0)
        view_flush_output(view);
    view_end_lines(view, OUTPUT_LINES);
    view_lines(view, "  ", failed ? STYLE_BAD : STYLE_DIM, summary, OUTPUT_LINES);
    status_clear();
}

void agent_view_init(struct agent_view *view)
{
    view->observer = (struct observer){.on_notice = view_notice,
                                       .on_waiting = view_waiting,
                                       .on_text = view_text,
                                       .on_reply_end = view_reply_end,
                                       .on_call = view_call,
                                       .on_output = view_output,
                                       .on_progress = view_progress,
                                       .on_chart = view_chart,
                                       .on_result = view_result,
                                       .arg = view};
}

void agent_view_release(struct agent_view *view)
{
    text_release(&view->words);
    text_release(&view->line);
}
