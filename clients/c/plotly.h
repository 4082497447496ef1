/* Plotly figures as pages that load nothing. The script that draws them is the image's own. */
#pragma once

#include "clients/c/remote.h"
#include "clients/c/text.h"

/* What a page with figures may do. Plotly compiles its WebGL traces with eval. */
#define PLOTLY_PAGE_POLICY                                                                         \
    "default-src 'none'; img-src data: blob:; style-src 'unsafe-inline'; "                         \
    "script-src 'unsafe-inline' 'unsafe-eval'"

enum { LARGEST_PLOTLY_SCRIPT = 32 << 20 };

/* The caller frees it. */
char *plotly_script_fetch(struct remote_session *session, struct error *err);

/* A page has any number of figures, each given as its JSON, and after them the script. */
void plotly_add_figure(struct text *html, const char *figure);
void plotly_add_script(struct text *html, const char *script);

/* A whole page of one figure. The caller frees it. */
char *plotly_page(const char *figure, const char *script);

/* Makes NAME.html beside the figure's NAME.json. The caller frees its path. */
char *plotly_page_save(const char *figure_path, const char *script, struct error *err);
