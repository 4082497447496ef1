#include "agent/tools/tool.h"

enum { MAX_LISTED = 200 };

static void list_files(struct text *text, const struct data_files *files)
{
    size_t count = files->count;

    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++)
        text_format(text, "%s/%s", text->length ? "\n" : "", files->items[i].name);
    if (count > MAX_LISTED)
        text_format(text, "\n[%zu more; narrow the pattern]", count - MAX_LISTED);
}

static bool glob_search(const struct toolbox *toolbox, const json_t *arguments,
                        struct tool_result *result, struct error *err)
{
    const char *pattern = json_get_text(arguments, "pattern", "");
    const char *folder = json_get_text(arguments, "path", "/");
    scoped_text omissions = {0};
    scoped_data_files files = {0}, deeper = {0};

    if (!data_glob(toolbox->data_folder, folder, pattern, &files, &omissions, err))
        return false;
    list_files(&result->text, &files);
    if (files.count > 0) {
        text_add(&result->text, text_string(&omissions));
        return true;
    }

    /* The usual miss is a file in a subfolder, and saying so spares a step. */
    scoped_free char *any_depth = xasprintf("**/%s", pattern);
    text_cut(&omissions, 0);
    bool searched = data_glob(toolbox->data_folder, folder, any_depth, &deeper, &omissions, err);
    text_add(&result->text, "No files found");
    if (searched && deeper.count > 0) {
        text_add(&result->text, " at that level. In subfolders:");
        list_files(&result->text, &deeper);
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
