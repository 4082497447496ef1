#include "agent/tools/descriptions.h"
#include "common/units.h"

enum { MAX_FILES = 2000, MAX_LISTED = 100 };

/* Finds what the model named. It may have put "data/" in front. */
static bool files_named(const char *root, const char *name, struct data_files *files,
                        struct text *omissions, struct error *err)
{
    scoped_data_place place = {0};

    if (data_resolve(root, name, &place, err)) {
        if (place.is_folder)
            return data_glob(root, name, "**", files, omissions, err);
        data_files_add(files, &place);
        return true;
    }
    if (err->kind != ERR_NOT_FOUND)
        return false;
    if (strpbrk(name, "*?[{") && data_glob(root, "/", name, files, omissions, err) &&
        files->count > 0)
        return true;

    struct error second;
    data_files_release(files);
    return starts_with(place.name, "data/") &&
           files_named(root, place.name + strlen("data/"), files, omissions, &second);
}

static bool files_include(const struct data_files *files, const char *name)
{
    for (size_t i = 0; i < files->count; i++) {
        if (equal(files->items[i].name, name))
            return true;
    }
    return false;
}

/* The room that the earlier uploads take, but for those that `files` will replace. */
static int64_t room_taken(const struct workspace_record *record, const struct data_files *files)
{
    int64_t total = 0;

    for (size_t i = 0; i < record->upload_count; i++) {
        if (!files_include(files, record->uploads[i].name))
            total += record->uploads[i].size;
    }
    return total;
}

static bool upload_file(const struct toolbox *toolbox, const json_t *arguments,
                        struct tool_result *result, struct error *err)
{
    const char *wanted = json_get_text(arguments, "local_file_name", "");
    scoped_text omissions = {0};
    scoped_data_files files = {0};
    int64_t bytes = 0;

    if (!files_named(toolbox->data_folder, wanted, &files, &omissions, err))
        return false;
    size_t count = files.count;
    if (count == 0 || count > MAX_FILES)
        return error_set(err, ERR_INVALID, "%s holds %zu files; name from 1 to %d at a time",
                         wanted, count, MAX_FILES);
    for (size_t i = 0; i < count; i++)
        bytes += files.items[i].size;
    if (!remote_check_room(&toolbox->workspace->session, "the data",
                           bytes + room_taken(toolbox->workspace->record, &files), err))
        return error_set(err, err->kind, "%s was not uploaded: %s%s", wanted, err->text,
                         toolbox->policy_advice ? toolbox->policy_advice : "");

    for (size_t i = 0; i < count; i++) {
        const char *name = files.items[i].name;
        if (!workspace_upload(toolbox->workspace, toolbox->data_folder, name, err))
            return false;
        if (i < MAX_LISTED)
            text_format(&result->text, "%s\nSandbox path: " SANDBOX_DATA "/%s",
                        i ? "" : "Uploaded.", name);
    }
    if (count > MAX_LISTED)
        text_format(&result->text, "\n[and %zu more]", count - MAX_LISTED);
    text_add(&result->text, text_string(&omissions));
    text_format(&result->summary, "Uploaded %zu file%s, %s", count, count == 1 ? "" : "s",
                size_text(bytes).text);
    descriptions_add(toolbox, &files, result);
    return true;
}

const struct tool upload_file_tool = {
    .name = "upload_file",
    .description = "Copy files from the user's data folder into the sandbox, under " SANDBOX_DATA
                   ". Returns each one's sandbox path, its columns, types, nulls and sample rows, "
                   "and the call that reads it correctly.",
    .parameters =
        {{"local_file_name", "A file, a folder or a glob, as glob_search writes it", true, {0}}},
    .needs_sandbox = true,
    .run = upload_file,
};
