/* What a model can do. To add a tool, write its file and list it in toolbox.c. */
#pragma once

#include "agent/tools/products.h"
#include "agent/tools/workspace.h"

/* A model is shown only the first charts of a cell. */
enum { MAX_CHARTS_SHOWN = 6 };

/* Everything is borrowed. */
struct toolbox {
    const char *data_folder; /* a root of data_folder.h */
    const char *out_folder;
    struct workspace *workspace;
    const struct observer *observer;
    const char *charts_folder;
    const char *policy_advice; /* another way to a larger policy than --policy; or NULL */
};

/* A tool's work in progress. */
struct tool_result {
    struct text text;    /* for the model */
    struct text summary; /* for the user; if empty, the start of `text` is shown */
    bool failed;
    bool lacks_sandbox;
    struct tool_products products;
    struct arena *arena; /* for all that `products` leads to */
};

/* Every parameter is a string. */
struct tool_parameter {
    const char *name, *description;
    bool is_required;
    const char *choices[4];
};

struct tool {
    const char *name, *description;
    struct tool_parameter parameters[5];
    bool needs_sandbox;
    /* The arguments have been checked. On failure the model is given `err`. */
    bool (*run)(const struct toolbox *toolbox, const json_t *arguments, struct tool_result *result,
                struct error *err);
};

extern const struct tool glob_search_tool, grep_search_tool, upload_file_tool, describe_file_tool,
    run_python_code_tool, download_file_tool;

/* [{"name", "description", "parameters": a JSON schema}] */
json_t *toolbox_declarations(void);

struct tool_request {
    const char *name;
    const json_t *arguments;
    const char *problem; /* why the arguments could not be read; or NULL */
};

struct tool_answer {
    const char *text; /* for the model */
    bool failed;
    bool lacks_sandbox; /* none can be had, which no model can put right; `err` says why */
    struct tool_products products;
};

/* Answers a request, whatever is wrong with it. The answer borrows from the arena. */
struct tool_answer toolbox_answer(const struct toolbox *toolbox, const struct tool_request *request,
                                  struct arena *arena, struct error *err);
