/* What a model can do. To add a tool, write its file and list it in toolbox.c. */
#pragma once

#include "agent/tools/workspace.h"

/* A model is shown only the first charts of a cell. */
enum { MAX_CHARTS_SHOWN = 6 };

/* Everything is borrowed. */
struct toolbox {
    const char *data_folder; /* a real path */
    const char *out_folder;
    struct workspace *workspace;
    const struct observer *observer;
};

struct tool_result {
    struct text text;    /* for the model */
    struct text summary; /* for the user; if empty, the start of `text` is shown */
    bool failed;
    bool lacks_sandbox;
    json_t *details; /* more fields for the thread's message */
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

extern const struct tool glob_search_tool, grep_search_tool, upload_file_tool, run_python_code_tool,
    download_file_tool;

/* [{"name", "description", "parameters": a JSON schema}] */
json_t *toolbox_declarations(void);

/* Carries out a call of an assistant message, whatever is wrong with it, and returns the tool
 * message that answers it. That may also have:
 *   "charts": [{"path", "mime", "copy": a name in the workspace's store,
 *               "thumbnail"?: {"mime", "copy"}, which a model is shown in its place}]
 *   "cell": {"status", "stdout", "stderr", "results", "error", "duration_ms"}
 *   "saved": the path of a download
 * If no sandbox can be had, which no model can put right, `*can_go_on` is false and `err` is set.
 */
json_t *toolbox_answer(const struct toolbox *toolbox, const json_t *call, bool *can_go_on,
                       struct error *err);

/* The tool message for a call that was not carried out. */
json_t *toolbox_decline(const json_t *call, const char *why);
