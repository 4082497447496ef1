#include "cli/command.h"
#include "cli/terminal.h"
#include "cli/uploads.h"
#include "clients/c/interrupt.h"

static bool describe(struct invocation *call, struct error *err)
{
    const char *file = call->operands[0];
    scoped_json *paths = json_pack("[o]", json_text(file, strlen(file)));
    scoped_json *uploads = uploads_plan(paths, err);
    scoped_json *request = json_pack("{s:s*}", "policy", option_text(call, "policy"));
    scoped_free char *path = xasprintf(SANDBOX_DATA "/%s", path_last_name(file));
    scoped_remote_session session = {.client = call->client};

    if (!uploads)
        return false;
    if (!json_object_get(uploads, path))
        return error_set(err, ERR_INVALID, "%s is a folder; name one file in it", file);
    interrupt_catch();
    if (!remote_begin(&session, request, err) || !uploads_send(&session, uploads, err))
        return false;

    status_show("Reading the file…");
    scoped_json *description = remote_get(&session, "descriptions", path, err);
    const char *text = json_get_text(description, "text", "");
    if (description && option_flag(call, "json"))
        terminal_json(description);
    else if (description)
        terminal_print(stdout, STYLE_PLAIN, "%s%s", text, ends_with(text, "\n") ? "" : "\n");
    return description != NULL;
}

const struct command describe_command = {
    .name = "describe",
    .operands = "FILE",
    .summary = "Show a data file's tables, and the pandas call that reads each",
    .details =
        "This is the description that the agent's model gets. The file is read only inside a "
        "sandbox. It takes CSV and other text tables, workbooks, JSON, XML, HTML, Parquet, "
        "Feather, "
        "SQLite, DuckDB, Stata, SPSS, SAS, PDF, docx, and zip or tar archives of these.",
    .example = "agentctl describe examples/data/sales.csv",
    .least_operands = 1,
    .most_operands = 1,
    .uses_daemon = true,
    .options = {{"policy", "NAME", "The sandbox's policy, such as large for a big file",
                 OPTION_TEXT, 'p'},
                JSON_OPTION},
    .run = describe,
};
