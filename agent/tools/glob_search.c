#include "agent/tools/tool.h"

enum { MAX_LISTED = 200 };

static void list_files(struct text *text, const json_t *files)
{
    size_t count = json_array_size(files);

    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
        text_format(text, "%s/%s", text->length ? "\n" : "",
                    json_get_text(json_array_get(files, i), "name", ""));
    if (count > MAX_LISTED)
        text_format(text, "\n[%zu more; narrow the pattern]", count - MAX_LISTED);
}

static bool glob_search(const struct toolbox *toolbox, const json_t *arguments,
                        struct tool_result *result, struct error *err)
{
    const char *pattern = json_get_text(arguments, "pattern", "");
    const char *folder = json_get_text(arguments, "path", "/");
    scoped_text omissions = {0};
    scoped_json *files = data_glob(toolbox->data_folder, folder, pattern, &omissions, err);

    if (!files)
        return false;
    list_files(&result->text, files);
    if (json_array_size(files) > 0) {
        text_add(&result->text, text_string(&omissions));
        return true;
    }

    /* The usual miss is a file in a subfolder, and saying so spares a step. */
    scoped_free char *any_depth = xasprintf("**/%s", pattern);
    text_cut(&omissions, 0);
    scoped_json *deeper = data_glob(toolbox->data_folder, folder, any_depth, &omissions, err);
    text_add(&result->text, "No files found");
    if (json_array_size(deeper) > 0) {
        text_add(&result->text, " at that level. In subfolders:");
        list_files(&result->text, deeper);
    }
    text_add(&result->text, text_string(&omissions));
    return true;
}

const struct tool glob_search_tool = {
    .name = "glob_search",
    .description = "List the files in the user's data folder whose names match, newest first.",
    .parameters =
        {{"pattern", "A glob, such as **/* for all files or **/*.{csv,xlsx}", true, {0}},
         {"path", "The folder to search; / (the default) is the data folder", false, {0}}},
    .run = glob_search,
};
