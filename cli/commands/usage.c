#include <csv.h>

#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"

/* The first is shown only by day. */
static const struct column all_columns[] = {
    {"DAY", "day", CELL_TEXT},
    {"TENANT", "tenant", CELL_TEXT},
    {"SESSIONS", "sessions", CELL_NUMBER},
    {"EXECUTIONS", "executions", CELL_NUMBER},
    {"RUNNING", "execution_ms", CELL_DURATION},
    {"LEASED", "session_ms", CELL_DURATION},
    {"CPU", "cpu_ms", CELL_DURATION},
    {"UPLOADED", "uploaded_bytes", CELL_SIZE},
    {"DOWNLOADED", "downloaded_bytes", CELL_SIZE},
    {0},
};

static void csv_print_cell(const json_t *row, const struct column *column)
{
    if (column->format != CELL_TEXT) {
        printf("%lld", (long long)json_get_integer(row, column->field, 0));
        return;
    }
    const char *value = json_get_text(row, column->field, "");
    scoped_free char *clean = terminal_fit(value, INT32_MAX);
    /* A spreadsheet would take these for the start of a formula. */
    scoped_free char *cell = xasprintf("%s%s", *clean && strchr("=+-@ ", *clean) ? "'" : "", clean);

    csv_fwrite(stdout, cell, strlen(cell));
}

static void csv_print(const json_t *rows, const struct column *columns)
{
    const json_t *row;
    size_t i;

    for (const struct column *column = columns; column->title; column++)
        printf("%s%c", column->field, column[1].title ? ',' : '\n');
    json_array_foreach(rows, i, row) {
        for (const struct column *column = columns; column->title; column++) {
            csv_print_cell(row, column);
            putchar(column[1].title ? ',' : '\n');
        }
    }
}

static bool usage(struct invocation *call, struct error *err)
{
    static const char *const filters[] = {"since", "until", "tenant"};
    const struct column *columns = all_columns + !option_flag(call, "by-day");
    scoped_text path = {0};

    if (option_flag(call, "csv") && option_flag(call, "json"))
        return error_set(err, ERR_INVALID, "choose --csv or --json, not both");
    text_add(&path, "/api/v1/admin/usage");
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        url_add_query(&path, filters[i], option_text(call, filters[i]));
    url_add_query(&path, "by", option_flag(call, "by-day") ? "day" : NULL);

    scoped_json *reply = client_get(call->client, path.bytes, err);
    if (reply && option_flag(call, "csv"))
        csv_print(json_object_get(reply, "usage"), columns);
    else if (reply)
        table_print_reply(call, reply, "usage", columns, "No use in that period.");
    return reply != NULL;
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Total each tenant's sessions, CPU time and transfers (admin)",
    .example = "agentctl usage --since 2026-03-01 --until 2026-03-31 --csv > march.csv",
    .uses_daemon = true,
    .options = {{"since", "DATE", "From this day (UTC), as YYYY-MM-DD", OPTION_TEXT, 0},
                {"until", "DATE", "To the end of this day", OPTION_TEXT, 0},
                {"tenant", "NAME", "Only this tenant", OPTION_TEXT, 0},
                {"by-day", NULL, "A row for each day", OPTION_FLAG, 0},
                {"csv", NULL, "Print CSV, in milliseconds and bytes", OPTION_FLAG, 0},
                JSON_OPTION},
    .run = usage,
};
