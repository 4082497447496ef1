#include "agent/tools/descriptions.h"

static bool describe_file(const struct toolbox *toolbox, const json_t *arguments,
                          struct tool_result *result, struct error *err)
{
    const char *path = json_get_text(arguments, "path", "");
    const char *table = json_get_text(arguments, "table", "");
    scoped_data_place source = {0};
    struct error absent;

    observe(toolbox->observer, on_waiting, "Looking at the data");
    scoped_json *description = remote_get(&toolbox->workspace->session, "descriptions",
                                          *remote_relative_path(path) ? path : ".", err);
    if (description && *table)
        return description_add_table(&result->text, description, table, err);
    if (description) {
        description_add(&result->text, description);
        return true;
    }
    const char *relative = remote_relative_path(path);
    const char *name = starts_with(relative, "data/") ? relative + strlen("data") : path;
    if (strstr(err->text, "No such file") &&
        data_resolve(toolbox->data_folder, name, &source, &absent))
        return error_set(err, ERR_NOT_FOUND,
                         "/%s is in the user's data folder, and the sandbox has no %s; upload_file "
                         "copies and describes it. Once uploaded, it is " SANDBOX_DATA "/%s",
                         source.name, path, source.name);
    return false;
}

const struct tool describe_file_tool = {
    .name = "describe_file",
    .description =
        "Describe any file in the sandbox, whether uploaded, made by a cell or in a "
        "mounted dataset: its tables, columns, types, nulls and sample rows, and the call "
        "that reads each table correctly. Given a folder, it lists the files.",
    .parameters = {{"path", "The file or folder, such as " SANDBOX_DATA "/sales.xlsx", true, {0}},
                   {"table", "The name of one sheet or table, to get it in full", false, {0}}},
    .needs_sandbox = true,
    .run = describe_file,
};
