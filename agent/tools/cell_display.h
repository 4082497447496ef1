/* What a cell displays: its results and charts, shown to the user, put in words for the model, and
 * kept for the thread. */
#pragma once

#include "agent/tools/tool.h"

/* The owner sets the first two fields, and zeroes the rest. */
struct cell_display {
    const struct toolbox *toolbox;
    struct arena *arena; /* for what the charts and results lead to */
    struct kept_chart *charts;
    struct kept_result *results;
    size_t chart_count, result_count;
    struct text words;
};

/* It passes the cell's output on, and gathers its results in `display`. */
struct cell_listener cell_display_listener(struct cell_display *display);

/* Models often call savefig() and close(), which displays nothing. This takes the PNG files among
 * those that the cell made as its charts. */
void cell_display_saved_figures(struct cell_display *display, struct strings files);

/* Once the cell has ended: gives the user a page of each Plotly figure, and the thread the script.
 */
void cell_display_save_pages(struct cell_display *display);

/* Text as a terminal would show it, abridged to what a thread keeps. */
struct span cell_display_keep(const struct cell_display *display, struct span text);

/* Leaves the charts and the results to the arena. */
void cell_display_finish(struct cell_display *display);
