#include "clients/c/plotly.h"

#include <errno.h>
#include <strings.h>

#include "clients/c/save.h"
#include "common/paths.h"

#define DRAW_ALL                                                                                   \
    "for (const place of document.querySelectorAll('.plot')) {\n"                                  \
    "  const {data, layout, frames} = JSON.parse(place.dataset.figure);\n"                         \
    "  Plotly.newPlot(place, {data, layout, frames,\n"                                             \
    "                         config: {responsive: true, displaylogo: false}});\n"                 \
    "}\n"

char *plotly_script_fetch(struct remote_session *session, struct error *err)
{
    scoped_free char *route = remote_route(session, "plotly.js", NULL);
    scoped_file *file = tmpfile();
    struct client_call call = {
        .method = "GET", .path = route, .download = file, .download_room = LARGEST_PLOTLY_SCRIPT};

    if (!file) {
        error_set(err, ERR_UNAVAILABLE, "cannot make a temporary file: %s", strerror(errno));
        return NULL;
    }
    scoped_json *reply = client_send(session->client, &call, err);
    if (!reply) {
        if (err->kind == ERR_NOT_FOUND)
            error_set(err, ERR_NOT_FOUND,
                      "the daemon or its image is too old to give plotly.js; upgrade it, and run "
                      "`agentctl image build`");
        return NULL;
    }
    size_t size = (size_t)ftello(file);
    char *script = xcalloc(size + 1, 1);
    rewind(file);
    script[fread(script, 1, size, file)] = '\0';
    return script;
}

void plotly_add_figure(struct text *html, const char *figure)
{
    text_add(html, "<div class=\"plot\" data-figure=\"");
    text_add_html(html, figure);
    text_add(html, "\"></div>\n");
}

void plotly_add_script(struct text *html, const char *script)
{
    text_add(html, "<script>");
    for (const char *end = strcasestr(script, "</script"); end;
         end = strcasestr(script, "</script")) {
        text_add_bytes(html, script, (size_t)(end - script));
        text_add(html, "<\\");
        script = end + 1;
    }
    text_add(html, script);
    text_add(html, "</script>\n<script>\n" DRAW_ALL "</script>\n");
}

char *plotly_page(const char *figure, const char *script)
{
    struct text html = {0};

    text_add(&html,
             "<!doctype html>\n<meta charset=\"utf-8\">\n"
             "<meta http-equiv=\"Content-Security-Policy\" content=\"" PLOTLY_PAGE_POLICY
             "\">\n<meta name=\"viewport\" content=\"width=device-width\">\n"
             "<title>Chart</title>\n<style>body { margin: 0 } .plot { height: 100vh }</style>\n");
    plotly_add_figure(&html, figure);
    plotly_add_script(&html, script);
    return text_take(&html);
}

char *plotly_page_save(const char *figure_path, const char *script, struct error *err)
{
    scoped_free char *figure = path_read(figure_path, GIB, NULL, err);
    scoped_free char *wanted =
        xasprintf("%.*s.html", (int)(strrchr(figure_path, '.') - figure_path), figure_path);
    scoped_free char *path = figure ? save_reserve(wanted, err) : NULL;

    if (!path)
        return NULL;
    scoped_free char *html = plotly_page(figure, script);
    if (path_write(path, html, strlen(html), 0644, err))
        return xstrdup(path);
    unlink(path);
    return NULL;
}
