#include <csv.h>

#include "cli/table.h"
#include "cli/terminal.h"
#include "clients/c/url.h"

static const struct column all_columns[] = {
    {"DAY", "day", CELL_TEXT},
    {"TENANT", "tenant", CELL_TEXT},
    {"USER", "user", CELL_TEXT},
    {"SESSIONS", "sessions", CELL_NUMBER},
    {"EXECUTIONS", "executions", CELL_NUMBER},
    {"RUNNING", "execution_ms", CELL_DURATION},
    {"LEASED", "session_ms", CELL_DURATION},
    {"CPU", "cpu_ms", CELL_DURATION},
    {"UPLOADED", "uploaded_bytes", CELL_SIZE},
    {"DOWNLOADED", "downloaded_bytes", CELL_SIZE},
    {"SAVED", "saved_bytes", CELL_SIZE},
    {"CONNECTIONS", "connections", CELL_NUMBER},
    {"SENT", "sent_bytes", CELL_SIZE},
    {"RECEIVED", "received_bytes", CELL_SIZE},
    {0},
};

static void columns_choose(struct column *columns, const char *by)
{
    for (const struct column *column = all_columns; column->title; column++) {
        if (equal(column->field, by) ||
            !(equal(column->field, "day") || equal(column->field, "user")))
            *columns++ = *column;
    }
}

/* The table is wide already, so it has the network's columns only if they say something. */
static void totals_print(const json_t *rows, const struct column *columns)
{
    struct column shown[COUNT_OF(all_columns)] = {0};
    bool has_connections = false;

    for (size_t i = 0; i < json_array_size(rows); i++)
        has_connections |= json_get_integer(json_array_get(rows, i), "connections", 0) > 0;
    for (size_t i = 0;
         columns[i].title && (has_connections || !equal(columns[i].field, "connections")); i++)
        shown[i] = columns[i];
    table_print(rows, shown, "No use in that period.");
}

static void storage_print(const json_t *rows)
{
    static const struct column columns[] = {{"TENANT", "tenant", CELL_TEXT},
                                            {"STORED NOW", "stored_bytes", CELL_SIZE},
                                            {"LIMIT", "limit_bytes", CELL_SIZE},
                                            {"ASLEEP", "sessions_asleep", CELL_NUMBER},
                                            {"CHECKPOINTS", "checkpoints", CELL_NUMBER},
                                            {0}};

    if (json_array_size(rows) == 0)
        return;
    putchar('\n');
    table_print(rows, columns, "");
}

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
    static const char *const filters[] = {"since", "until", "tenant", "user"};
    const char *by = option_flag(call, "by-day")    ? "day"
                     : option_flag(call, "by-user") ? "user"
                                                    : NULL;
    struct column columns[COUNT_OF(all_columns)] = {0};
    scoped_text path = {0};

    if (option_flag(call, "csv") && option_flag(call, "json"))
        return error_set(err, ERR_INVALID, "choose --csv or --json, not both");
    if (option_flag(call, "by-day") && option_flag(call, "by-user"))
        return error_set(err, ERR_INVALID,
                         "choose --by-day or --by-user; for one user's days, give --user NAME");
    columns_choose(columns, by);
    text_add(&path, "/api/v1/admin/usage");
    for (size_t i = 0; i < COUNT_OF(filters); i++)
        url_add_query(&path, filters[i], option_text(call, filters[i]));
    url_add_query(&path, "by", by);

    scoped_json *reply = client_get(call->client, path.bytes, err);
    if (!reply)
        return false;
    if (option_flag(call, "csv")) {
        csv_print(json_object_get(reply, "usage"), columns);
    } else if (option_flag(call, "json")) {
        terminal_json(reply);
    } else {
        totals_print(json_object_get(reply, "usage"), columns);
        storage_print(json_object_get(reply, "storage"));
    }
    return true;
}

const struct command usage_command = {
    .name = "usage",
    .summary = "Total each tenant's sessions, CPU time, transfers, connections and storage (admin)",
    .example = "agentctl usage --since 2026-03-01 --until 2026-03-31 --csv > march.csv",
    .uses_daemon = true,
    .options = {{"since", "DATE", "From this day (UTC), as YYYY-MM-DD", OPTION_TEXT, 0},
                {"until", "DATE", "To the end of this day", OPTION_TEXT, 0},
                {"tenant", "NAME", "Only this tenant", OPTION_TEXT, 0},
                {"user", "NAME", "Only this user", OPTION_TEXT, 0},
                {"by-day", NULL, "A row for each day", OPTION_FLAG, 0},
                {"by-user", NULL, "A row for each user", OPTION_FLAG, 0},
                {"csv", NULL, "Print CSV, in milliseconds and bytes", OPTION_FLAG, 0},
                JSON_OPTION},
    .run = usage,
};
