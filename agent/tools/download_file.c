#include "agent/tools/tool.h"
#include "clients/c/arena_text.h"

static bool download_file(const struct toolbox *toolbox, const json_t *arguments,
                          struct tool_result *result, struct error *err)
{
    const char *path = json_get_text(arguments, "path", "");
    const char *name = path_last_name(path);

    name += strspn(name, "."); /* never a hidden file, which a shell or an editor might obey */
    if (!*name)
        return error_set(err, ERR_INVALID, "name a file; to deliver a folder, zip it first");

    scoped_free char *wanted = xasprintf("%s/%s", toolbox->out_folder, name);
    for (char *letter = wanted + strlen(wanted) - strlen(name); *letter; letter++) {
        if ((unsigned char)*letter < ' ')
            *letter = '_';
    }
    scoped_free char *destination = save_reserve(wanted, err);
    if (!destination)
        return false;
    observe(toolbox->observer, on_waiting, "Downloading");
    int64_t room = toolbox->workspace->session.facts->limits.workspace_bytes;
    if (!remote_download(&toolbox->workspace->session, path, destination, &room, err)) {
        unlink(destination);
        return false;
    }
    text_format(&result->text, "Saved on the user's disk as %s", path_from_here(destination));
    text_format(&result->summary, "Saved %s", path_from_here(destination));
    result->products.saved = arena_text(result->arena, destination);
    return true;
}

const struct tool download_file_tool = {
    .name = "download_file",
    .description = "Give the user a file that your code made, by copying it from the sandbox to "
                   "their disk. It never replaces a file there. Charts are saved without it.",
    .parameters =
        {{"path", "The file in the sandbox, such as " SANDBOX_HOME "/report.xlsx", true, {0}}},
    .needs_sandbox = true,
    .run = download_file,
};
