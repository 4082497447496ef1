#include "agent/tools/cell_display.h"

#include "clients/c/arena_text.h"
#include "clients/c/plotly.h"
#include "common/paths.h"
#include "common/picture.h"
#include "common/screen.h"

enum {
    KEPT_OUTPUT = 128 * 1024, /* in bytes */
    MAX_SAVED_FIGURES = 8,
    LARGE_FIGURE = 450 * 1000, /* a file of more bytes gets a thumbnail, whatever its sides */
};

static void display_output(bool is_stderr, const char *text, size_t length, void *arg)
{
    const struct cell_display *display = arg;

    observe(display->toolbox->observer, on_output, is_stderr, text, length);
}

/* A copy for the thread, which must outlast the user's tidying. All zero if none can be made. */
static struct kept_picture display_copy(const struct cell_display *display,
                                        const struct chart *chart)
{
    scoped_free char *name =
        xasprintf("%s.%s", client_new_idempotency_key().text, chart->extension);
    scoped_free char *copy = xasprintf("%s/%s", display->toolbox->workspace->store, name);
    struct error err;

    if (path_write(copy, chart->bytes, chart->size, 0600, &err))
        return (struct kept_picture){chart->mime, arena_text(display->arena, name)};
    observe(display->toolbox->observer, on_notice, err.text);
    return (struct kept_picture){0};
}

static void display_thumbnail(struct cell_display *display, struct kept_chart *kept,
                              const json_t *thumbnail)
{
    scoped_json *bundle = json_pack("{s:O*}", json_get_text(thumbnail, "mime", ""),
                                    json_object_get(thumbnail, "base64"));
    scoped_chart small = {0};

    if (!chart_from_bundle(&small, bundle))
        return;
    kept->thumbnail = display_copy(display, &small);
    text_format(&display->words, "%.200s\n", json_get_text(thumbnail, "note", ""));
}

static const char *fact_keep(const struct cell_display *display, const json_t *bundle,
                             const char *name)
{
    const char *fact = json_get_text(json_object_get(bundle, FIGURE_MIME), name, "");

    return *fact ? arena_text(display->arena, fact) : NULL;
}

/* Saves it for the user, and for the thread. NULL if it cannot be kept. */
static const struct kept_chart *display_chart(struct cell_display *display,
                                              const struct chart *chart, const json_t *bundle)
{
    const struct toolbox *toolbox = display->toolbox;
    struct kept_chart *kept = arena_array(display->arena, 1, sizeof *kept);
    struct error err;

    kept->picture = display_copy(display, chart);
    if (!kept->picture.copy)
        return NULL;
    scoped_free char *path = chart_save(chart, path_from_here(toolbox->charts_folder), &err);
    if (!path) {
        observe(toolbox->observer, on_notice, err.text);
        path = xasprintf("%s/%s", toolbox->workspace->store, kept->picture.copy);
    }
    kept->path = arena_text(display->arena, path);
    kept->title = fact_keep(display, bundle, "title");
    kept->digest = fact_keep(display, bundle, "digest");
    observe(toolbox->observer, on_chart, path, chart);
    text_format(&display->words, "Chart saved for the user as %s\n", path);
    if (display->chart_count >= MAX_CHARTS_SHOWN)
        text_format(&display->words, "You are shown only a cell's first %d.\n", MAX_CHARTS_SHOWN);
    else
        display_thumbnail(display, kept, json_object_get(bundle, THUMBNAIL_MIME));
    if (equal(chart->mime, PLOTLY_MIME))
        text_format(&display->words, "You cannot see it. It holds:\n%.4000s\n",
                    json_get_text(bundle, "text/plain", ""));
    display->charts = xrealloc(display->charts, (display->chart_count + 1) * sizeof *kept);
    display->charts[display->chart_count++] = *kept;
    return kept;
}

struct span cell_display_keep(const struct cell_display *display, struct span text)
{
    size_t length;
    scoped_free char *rendered = screen_render(text.bytes, text.size, &length);
    scoped_text kept = {0};

    text_add_abridged(&kept, rendered, length, KEPT_OUTPUT);
    return arena_span(display->arena, (struct span){text_string(&kept), kept.length});
}

static void display_add_result(struct cell_display *display, struct kept_result result)
{
    display->results = xrealloc(display->results, (display->result_count + 1) * sizeof result);
    display->results[display->result_count++] = result;
}

/* For a page to show. All zero if it has neither form. */
static struct kept_picture display_rich(const struct cell_display *display, const json_t *bundle)
{
    const json_t *table = json_object_get(bundle, TABLE_MIME);
    const char *html = json_get_text(bundle, "text/html", NULL);
    scoped_chart form = {.mime = table ? TABLE_MIME : "text/html",
                         .extension = table ? "json" : "txt",
                         .bytes = table ? json_dumps(table, JSON_COMPACT) : xstrdup_or_null(html)};

    if (!form.bytes)
        return (struct kept_picture){0};
    form.size = strlen(form.bytes);
    return display_copy(display, &form);
}

static void display_result(const json_t *bundle, void *arg)
{
    struct cell_display *display = arg;
    const char *plain = json_get_text(bundle, "text/plain", "");
    scoped_chart chart = {0};
    struct kept_result result = {0};

    if (chart_from_bundle(&chart, bundle))
        result.chart = display_chart(display, &chart, bundle);
    if (!result.chart) {
        result.rich = display_rich(display, bundle);
        plain = json_get_text(bundle, "text/markdown", plain);
        text_format(&display->words, "%s\n", plain);
        display_output(false, plain, strlen(plain), display);
        display_output(false, "\n", 1, display);
    }
    result.text = cell_display_keep(display, span_of_text(plain));
    display_add_result(display, result);
}

struct cell_listener cell_display_listener(struct cell_display *display)
{
    return (struct cell_listener){
        .on_output = display_output, .on_result = display_result, .arg = display};
}

static void display_saved_figure(struct cell_display *display, const char *path)
{
    struct workspace *workspace = display->toolbox->workspace;
    scoped_free char *copy = workspace_copy_path(workspace, path);
    scoped_chart chart = {.mime = "image/png", .extension = "png"};
    struct error err;

    if (!copy)
        return;
    chart.bytes = path_read(copy, 16 * MIB, &chart.size, &err);
    if (!chart.bytes) {
        text_format(&display->words, "%s is too large to show as a chart.\n", path);
        return;
    }
    bool is_large = chart.size > LARGE_FIGURE ||
                    picture_longest_side(chart.bytes, chart.size) > LONGEST_PICTURE_SIDE;
    scoped_json *thumbnail =
        is_large ? remote_get(&workspace->session, "thumbnails", path, &err) : NULL;
    scoped_json *bundle =
        json_pack("{s:O*,s:{s:s}}", THUMBNAIL_MIME, thumbnail, FIGURE_MIME, "title", path);
    struct kept_result result = {.text = arena_span(display->arena, span_of_text(path))};

    result.chart = display_chart(display, &chart, bundle);
    display_add_result(display, result);
}

void cell_display_saved_figures(struct cell_display *display, struct strings files)
{
    size_t count = 0;

    for (size_t i = 0; i < files.count; i++) {
        if (!ends_with(files.items[i], ".png"))
            continue;
        count++;
        if (count <= MAX_SAVED_FIGURES)
            display_saved_figure(display, files.items[i]);
    }
    if (count > MAX_SAVED_FIGURES)
        text_format(&display->words,
                    "%zu more PNG files were not saved for the user as charts; "
                    "download_file delivers any.\n",
                    count - MAX_SAVED_FIGURES);
}

static char *script_keep(struct workspace *workspace, struct error *err)
{
    scoped_free char *script = plotly_script_fetch(&workspace->session, err);
    scoped_free char *copy = xasprintf("%s/" KEPT_PLOTLY_SCRIPT, workspace->store);

    return script && path_write(copy, script, strlen(script), 0600, err) ? xstrdup(script) : NULL;
}

void cell_display_save_pages(struct cell_display *display)
{
    const struct observer *observer = display->toolbox->observer;
    scoped_free char *script = NULL;
    struct error err;

    for (size_t i = 0; i < display->chart_count; i++) {
        const struct kept_chart *chart = &display->charts[i];
        if (!equal(chart->picture.mime, PLOTLY_MIME))
            continue;
        if (!script)
            script = script_keep(display->toolbox->workspace, &err);
        scoped_free char *page = script ? plotly_page_save(chart->path, script, &err) : NULL;
        if (!page) {
            error_prefix(&err, "No page was made of a figure");
            observe(observer, on_notice, err.text);
            return;
        }
        observe(observer, on_chart, page, &(struct chart){.mime = "text/html"});
        text_format(&display->words, "The user can open it as %s\n", page);
    }
}

void cell_display_finish(struct cell_display *display)
{
    arena_adopt(display->arena, display->charts);
    arena_adopt(display->arena, display->results);
    text_release(&display->words);
}
