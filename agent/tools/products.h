/* What a tool leaves for the thread, beside its words for the model. None of it owns anything. */
#pragma once

#include "clients/c/execution_reply.h"

#define KEPT_PLOTLY_SCRIPT "plotly.js" /* in the store of a thread that has such a figure */

struct kept_picture {
    const char *mime;
    const char *copy; /* its name in the workspace's store; NULL if there is no picture */
};

struct kept_chart {
    struct kept_picture picture;
    struct kept_picture thumbnail; /* if there is one, a model is shown it instead */
    const char *path;              /* where the user has the chart */
    /* A later chart that shares either is this one, drawn again. Each may be NULL. */
    const char *title, *digest;
};

struct kept_result {
    struct span text;
    const struct kept_chart *chart; /* or NULL */
    struct kept_picture rich;       /* in place of a chart: its table or its HTML */
};

/* A cell as an export shows it. Every span ends with a NUL. */
struct kept_cell {
    struct execution_end end;
    struct span output, errors;
    struct kept_result *results;
    size_t result_count;
};

struct tool_products {
    struct kept_chart *charts;
    size_t chart_count;
    const struct kept_cell *cell; /* NULL unless one ran */
    const char *saved;            /* the path of a download; or NULL */
};
